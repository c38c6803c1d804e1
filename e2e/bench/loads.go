package main

import (
	"fmt"

	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"
)

const allQueryKinds = "one,two,three,unready,a,aaaa,others"

// A load is one kind of queries, as lines for dnsperf.
type load struct {
	name, title string
	queries     []string
}

// loads returns every member's PTR, the addresses of the members that podptr serves by default,
// and the usual rest: Services, search-path misses, other pods' PTRs and outside names.
func (b *bench) loads() []*load {
	byServices := map[int]*load{
		1: {name: "one", title: "PTRs of members behind one Service"},
		2: {name: "two", title: "PTRs of members behind two Services"},
		3: {name: "three", title: "PTRs of members behind three Services"},
	}
	unready := &load{name: "unready", title: "PTRs of unready members"}
	a := &load{name: "a", title: "A queries for members"}
	aaaa := &load{name: "aaaa", title: "AAAA queries for members that have only IPv4"}
	others := &load{name: "others", title: "queries that are not podptr's"}
	for w := range synth.Workload(b.pods / synth.Replicas) {
		pointer := func(replica int) string { return probe.PTR(w.Addr(replica)).Question[0].Name + " PTR" }
		if !w.Headless() {
			service := w.Name() + "." + w.Namespace() + ".svc.cluster.local."
			others.queries = append(others.queries, service+" A", service+" AAAA",
				"example.org."+w.Namespace()+".svc.cluster.local. A",
				pointer(0),
				fmt.Sprint("host-", int(w)%100, ".example.org. A"))
			continue
		}
		pointers := byServices[w.Services()]
		if w.Unready() {
			pointers = unready
		}
		for replica := range synth.Replicas {
			pointers.queries = append(pointers.queries, pointer(replica))
			if name := memberName(w, w.PodName(replica)); w.Published() {
				a.queries, aaaa.queries = append(a.queries, name+" A"), append(aaaa.queries, name+" AAAA")
			}
		}
	}
	return []*load{byServices[1], byServices[2], byServices[3], unready, a, aaaa, others}
}

// allQueries writes all loads, mixed, as input for dnsperf.
func (b *bench) allQueries() (path string, err error) {
	var all []string
	for _, load := range b.loads() {
		all = append(all, load.queries...)
	}
	return shuffledFile(all)
}
