package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"

	"golang.org/x/sync/errgroup"
)

// queryCost loads all servers in turn, in short rounds, so that each sees the same machine.
func (b *bench) queryCost(ctx context.Context) error {
	var servers []*lab.CoreDNS
	compared := append(variants(), variant{"verified", lab.Binary("coredns"), lab.Corefile{Kubernetes: "pods verified"}})
	for _, v := range compared {
		d, err := b.startWithPprof(ctx, v)
		if err != nil {
			return err
		}
		defer d.Kill()
		servers = append(servers, d)
		if err := expectMember(d, 0); err != nil {
			return err
		}
	}
	// An answer that left out the other Services' names would be cheap, and wrong.
	for i, d := range servers[:2] {
		if err := expectThreeNames(d, 10); err != nil {
			return fmt.Errorf("%s: %w", compared[i].name, err)
		}
	}

	for _, load := range b.loads() {
		var file string
		cpu, qps, rss := make([][]float64, len(servers)), make([][]float64, len(servers)), make([][]float64, len(servers))
		for round := -1; round < *rounds; round++ { // round -1 only fills the caches
			var err error
			if file, err = shuffledFile(load.queries); err != nil {
				return err
			}
			for _, i := range rand.Perm(len(servers)) {
				micros, rate, err := dnsperf(ctx, servers[i], file, 2)
				if err != nil {
					return err
				}
				now, _, err := probe.RSS(servers[i])
				if err != nil {
					return err
				}
				if round >= 0 {
					cpu[i], qps[i], rss[i] = append(cpu[i], micros), append(qps[i], rate), append(rss[i], now)
				}
			}
		}
		report(load.title+": server CPU per query, µs", compared, cpu)
		report(load.title+": queries a second", compared, qps)
		report(load.title+": RSS under load, MiB", compared, rss)
		for i, d := range servers {
			if err := writeProfile(ctx, d, file, fmt.Sprint(compared[i].name, "-", load.name, "-", b.pods, ".prof")); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) startWithPprof(ctx context.Context, v variant) (*lab.CoreDNS, error) {
	corefile, err := withPprof(v.corefile)
	if err != nil {
		return nil, err
	}
	return b.StartDNSProgram(ctx, v.program, v.name, corefile)
}

// withPprof gives corefile an address of its own, and serves profiles there.
func withPprof(corefile lab.Corefile) (_ lab.Corefile, err error) {
	corefile.Addr, err = lab.NewAddress(lab.IPv4)
	corefile.Podptr += probe.Pprof(corefile.Addr)
	return corefile, err
}

// shuffledFile writes queries in a new order, as input for dnsperf.
func shuffledFile(queries []string) (path string, err error) {
	rand.Shuffle(len(queries), func(i, j int) { queries[i], queries[j] = queries[j], queries[i] })
	path = filepath.Join(os.TempDir(), "queries")
	return path, os.WriteFile(path, []byte(strings.Join(queries, "\n")+"\n"), 0o600)
}

func writeProfile(ctx context.Context, d *lab.CoreDNS, queries, name string) error {
	if !*profile {
		return nil
	}
	var load errgroup.Group
	load.Go(func() error {
		_, _, err := dnsperf(ctx, d, queries, 10)
		return err
	})
	data, err := probe.Get(d, "6053", "/debug/pprof/profile?seconds=10")
	return errors.Join(err, load.Wait(), os.WriteFile(filepath.Join(lab.LogDir(), name), []byte(data), 0o600))
}

func expectMember(d *lab.CoreDNS, w synth.Workload) error {
	return probe.Client{Server: d.Addr}.Expect(probe.PTR(w.Addr(0)), memberName(w, w.PodName(0)))
}

func expectThreeNames(d *lab.CoreDNS, w synth.Workload) error {
	names, err := probe.Client{Server: d.Addr}.Ask(probe.PTR(w.Addr(0)))
	if err == nil && len(slices.Compact(slices.Sorted(strings.FieldsSeq(names)))) != 3 {
		return fmt.Errorf("want a name from each of three Services, got %s", names)
	}
	return err
}

func memberName(w synth.Workload, pod string) string {
	return fmt.Sprintf("%s.%s.%s.svc.cluster.local.", pod, w.Name(), w.Namespace())
}

// A load is one kind of queries, as lines for dnsperf.
type load struct {
	name, title string
	queries     []string
}

// loads returns every member's PTR, by its Services, and the usual rest: Services, search-path misses,
// other pods' PTRs and outside names.
func (b *bench) loads() []*load {
	published := &load{name: "published", title: "PTRs of members whose one Service publishes unready addresses"}
	ready := &load{name: "ready", title: "PTRs of ready members whose one Service does not"}
	several := &load{name: "several", title: "PTRs of members behind three Services"}
	others := &load{name: "others", title: "queries that are not podptr's"}
	for w := range synth.Workload(b.pods / synth.Replicas) {
		var pointers []string
		for replica := range synth.Replicas {
			pointers = append(pointers, probe.PTR(w.Addr(replica)).Question[0].Name+" PTR")
		}
		switch {
		case w.SeveralServices():
			several.queries = append(several.queries, pointers...)
		case w.Published():
			published.queries = append(published.queries, pointers...)
		case w.Headless():
			ready.queries = append(ready.queries, pointers...)
		default:
			service := w.Name() + "." + w.Namespace() + ".svc.cluster.local."
			others.queries = append(others.queries, service+" A", service+" AAAA",
				"example.org."+w.Namespace()+".svc.cluster.local. A",
				pointers[0],
				fmt.Sprint("host-", int(w)%100, ".example.org. A"))
		}
	}
	return []*load{published, ready, several, others}
}

var perfResult = regexp.MustCompile(`(?s)Queries completed:\s+(\d+).*Queries per second:\s+([\d.]+)`)

// dnsperf sends as fast as the server answers.
func dnsperf(ctx context.Context, d *lab.CoreDNS, file string, seconds int) (cpuMicros, qps float64, err error) {
	before, err := probe.CPU(d)
	if err != nil {
		return 0, 0, err
	}
	out, err := lab.Run(ctx, "dnsperf", "-s", d.Addr, "-d", file, "-l", strconv.Itoa(seconds), "-q", "100")
	if err != nil {
		return 0, 0, err
	}
	after, err := probe.CPU(d)
	if err != nil {
		return 0, 0, err
	}
	match := perfResult.FindStringSubmatch(out)
	if match == nil || match[1] == "0" || strings.Contains(out, "SERVFAIL") || strings.Contains(out, "REFUSED") {
		return 0, 0, fmt.Errorf("dnsperf saw failures:\n%s", out)
	}
	completed, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		return 0, 0, err
	}
	qps, err = strconv.ParseFloat(match[2], 64)
	return float64((after - before).Microseconds()) / completed, qps, err
}
