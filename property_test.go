package podptr

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// generated is a cluster and a server block. Its pools are small, so that names and addresses collide.
type generated struct {
	*rand.Rand
	api     *fakeapi.Server
	spec    blockSpec
	addrs   []string
	members map[string][]*corev1.Pod // by name
	etcd    map[string]bool          // the addresses that members of etcd Services show

	clusterIPs int // how many Services have one
}

func (g *generated) oneIn(n int) bool           { return g.IntN(n) == 0 }
func (g *generated) pick(from ...string) string { return from[g.IntN(len(from))] }

// seededUID makes a run repeatable: of pods that show one address and are as old, the UID picks the likeliest.
func (g *generated) seededUID(pod *corev1.Pod) { pod.UID = types.UID(fmt.Sprintf("%032x", g.Uint64())) }

func generate(seed uint64) *generated {
	g := &generated{Rand: rand.New(rand.NewPCG(seed, 0)), api: fakeapi.New(), members: map[string][]*corev1.Pod{}, etcd: map[string]bool{}}
	for i := range 14 {
		g.addrs = append(g.addrs, fmt.Sprint("10.244.0.", i+1))
	}
	for _, namespace := range []string{"db", "web"} {
		g.api.Apply(fixture.Namespace(namespace), fixture.With(fixture.Pod(namespace, "plain", g.pick(g.addrs...)), g.seededUID))
		g.service(namespace, "etcd")
		g.service(namespace, "app")
	}
	g.api.Apply(fixture.With(fixture.Pod("kube-system", "cache", g.pick(g.addrs...)), fixture.OnNode(otherNode), g.seededUID))
	g.block()
	return g
}

// service adds a headless Service with its pods, and the slices that the controller and a user might make.
func (g *generated) service(namespace, name string) {
	svc, second := fixture.Headless(namespace, name), fixture.Headless(namespace, name+"-too")
	if g.oneIn(2) { // the Services' addresses differ, but a stale pod may show one
		g.clusterIPs++
		second = fixture.Service(namespace, name+"-too", fmt.Sprint(g.pick("10.96.0.", "10.244.0."), g.clusterIPs))
	}
	if svc.Spec.PublishNotReadyAddresses = g.oneIn(2); name == "etcd" {
		fixture.ForEtcd(svc)
	}
	var published, inSecond []*corev1.Pod
	for i := range 3 {
		pod := fixture.With(fixture.Member(namespace, name, fmt.Sprint(name, i), g.pick(g.addrs...)), g.seededUID)
		pod.Spec.Hostname = g.pick("a", "b", "c")
		ready := g.oneIn(2)
		switch g.IntN(8) {
		case 0:
			pod = fixture.With(fixture.WithAddrs(pod), fixture.Announcing(g.pick(g.addrs...)))
		case 1:
			pod = fixture.WithAddrs(pod)
		case 2:
			terminating(pod)
			ready = false
		case 3:
			fixture.OnLostNode(pod)
			ready = false
		}
		g.api.Apply(pod)
		fqdn := fmt.Sprintf("%s.%s.%s.svc.cluster.local.", pod.Spec.Hostname, name, namespace)
		g.members[fqdn] = append(g.members[fqdn], pod)
		g.etcd[pod.Status.PodIP] = g.etcd[pod.Status.PodIP] || name == "etcd"
		if pod.Status.PodIP != "" && (ready || svc.Spec.PublishNotReadyAddresses) {
			published = append(published, pod)
		}
		if pod.Status.PodIP != "" && g.oneIn(3) {
			inSecond = append(inSecond, pod)
		}
	}
	g.api.Apply(svc, fixture.Slice(svc, published...), second, fixture.Slice(second, inSecond...))
	if g.oneIn(3) {
		slice := fixture.Slice(svc, fixture.Member(namespace, name, g.pick("a", "b"), g.pick("192.0.2.9", g.pick(g.addrs...))))
		slice.Name, slice.Endpoints[0].TargetRef = name+"-by-hand", nil
		g.api.Apply(slice)
	}
}

func (g *generated) block() {
	names := slices.Sorted(maps.Keys(g.members))
	g.spec = blockSpec{
		podptr:     "podptr " + g.pick("", "", "", "db", "10.244.0.0/29", "{ addresses all }", "{ assume */etcd }", "{ alias svc db }", "{ exclude web }"),
		kubernetes: g.pick("", "ttl 30", "ttl 0", "noendpoints", "namespaces db", "endpoint_pod_names", "pods verified", "ignore empty_service"),
		upstream:   upstream{names: map[string]string{}, delay: time.Duration(g.IntN(200)) * time.Millisecond},
	}
	for _, directive := range []string{
		"header {\n response set ra\n}",
		"template ANY ANY " + g.pick(names...) + " " + reverseOf(g.pick(g.addrs...)) + " {\n rcode NXDOMAIN\n}",
		hostsWith(g.pick(g.addrs...) + " host.example.org\n192.0.2.1 " + g.pick(names...)),
	} {
		if g.oneIn(2) {
			g.spec.between = append(g.spec.between, directive)
		}
	}
	for _, addr := range g.addrs {
		if g.oneIn(2) {
			g.spec.upstream.names[addr] = g.pick(vm, "ip-"+strings.ReplaceAll(addr, ".", "-")+".example.org.")
		}
	}
}

// data returns that of a reply's answers.
func data(m *dns.Msg) (values []string) {
	for _, rr := range m.Answer {
		values = append(values, dns.Field(rr, 1))
	}
	return values
}

// mayAdd reports whether value may be podptr's addition to the answer about subject.
func (g *generated) mayAdd(subject, value string) bool {
	if _, err := netip.ParseAddr(subject); err != nil {
		return slices.ContainsFunc(g.members[subject], func(p *corev1.Pod) bool { return p.Status.PodIP == value })
	}
	fqdn := strings.TrimSuffix(value, "cluster.local.") + "cluster.local." // of an alias too
	return slices.ContainsFunc(g.members[fqdn], func(p *corev1.Pod) bool {
		return p.Status.PodIP == subject || p.Status.PodIP == "" && p.Spec.Subdomain == "etcd"
	})
}

// judge returns what is wrong with podptr's reply beside that of CoreDNS without it, or "".
func (g *generated) judge(subject string, ours, theirs *dns.Msg, took time.Duration) string {
	added := slices.DeleteFunc(data(ours), func(v string) bool { return slices.Contains(data(theirs), v) })
	hidden := g.spec.kubernetes == "noendpoints" || theirs.Rcode == dns.RcodeNameError && len(theirs.Ns) == 0 // only template has no SOA
	mayExist := len(added) > 0 || theirs.Rcode == dns.RcodeNameError && ours.Rcode == dns.RcodeSuccess
	switch {
	case slices.ContainsFunc(data(theirs), func(v string) bool { return !slices.Contains(data(ours), v) }):
		return "a record is lost"
	case slices.ContainsFunc(added, func(v string) bool { return !g.mayAdd(subject, v) }):
		return "a record is no member's"
	case hidden && mayExist, g.spec.kubernetes == "namespaces db" && strings.Contains(subject+fmt.Sprint(added), ".web.") && mayExist:
		return "a hidden name is revealed"
	case ours.Truncated != theirs.Truncated, ours.Rcode != theirs.Rcode && !mayExist:
		return "the code or the TC bit differs"
	case len(ours.Answer) > 0 && len(theirs.Answer) > 0 && ours.Answer[0].Header().Ttl > theirs.Answer[0].Header().Ttl:
		return "it lives longer in caches"
	case took > fullWait, slices.Contains(data(theirs), vm) && took >= time.Second:
		return fmt.Sprint("it took ", took)
	}
	return ""
}

func TestNobodyButEtcdLosesAnAnswer(t *testing.T) {
	var changed, held int
	for seed := range uint64(200) {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := generate(seed)
			stock := g.spec
			stock.podptr = ""
			with, without := startBlock(t, g.api, g.spec), startBlock(t, g.api, stock)
			clients := append(slices.DeleteFunc(slices.Clone(g.addrs), func(addr string) bool { return g.etcd[addr] }), otherNode, unknown)
			subjects := slices.Concat(g.addrs, g.addrs, slices.Sorted(maps.Keys(g.members)), []string{"192.0.2.9", "etcd.db.svc.cluster.local."})
			for range 150 {
				subject, from, qtype := g.pick(subjects...), g.pick(clients...), dns.TypeA
				if _, err := netip.ParseAddr(subject); err == nil {
					qtype = dns.TypePTR
				}
				if g.oneIn(6) {
					qtype = []uint16{dns.TypeAAAA, dns.TypeSRV, dns.TypeTXT, dns.TypeANY}[g.IntN(4)]
				}
				req := query(subject, qtype)
				if g.oneIn(8) {
					req.Question[0].Name = strings.ToUpper(req.Question[0].Name)
				}
				if g.oneIn(2) {
					req.SetEdns0(1232, false)
				}
				var w dns.ResponseWriter = &udpClient{addr: from}
				if g.oneIn(4) {
					w = &tcpClient{udpClient{addr: from}}
				}
				theirs := without.exchange(w, req)
				began := time.Now()
				ours := with.exchange(w, req)
				took := time.Since(began)
				if fault := g.judge(subject, ours, theirs, took); fault != "" {
					t.Fatalf("%s %s from %s: %s\n with: %s\n without: %s\n%+v", dns.TypeToString[qtype], subject, from, fault, summary(ours), summary(theirs), g.spec)
				}
				if len(ours.Answer) > len(theirs.Answer) {
					changed++
				}
				if took > upstreamWait {
					held++
				}
			}
			time.Sleep(time.Second) // for the upstream
		})
	}
	if changed < 500 || held < 500 {
		t.Errorf("only %d replies had more records, and %d were held", changed, held)
	}
}
