package podptr

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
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

	timeouts map[string]time.Duration // of the clients that set one, by address
	lagging  bool                     // podptr's watch has missed the replacement of some pods

	clusterIPs int // how many Services have one
	published  []publication
}

// publication is a headless Service, with the pods in its EndpointSlice.
type publication struct {
	service *corev1.Service
	pods    []*corev1.Pod
}

func (g *generated) oneIn(n int) bool           { return g.IntN(n) == 0 }
func (g *generated) pick(from ...string) string { return from[g.IntN(len(from))] }

// seededUID makes a run repeatable: of pods that show one address and are as old, the UID picks the likeliest.
func (g *generated) seededUID(pod *corev1.Pod) { pod.UID = types.UID(fmt.Sprintf("%032x", g.Uint64())) }

func generate(seed uint64) *generated {
	g := &generated{Rand: rand.New(rand.NewPCG(seed, 0)), api: fakeapi.New(), members: map[string][]*corev1.Pod{}, etcd: map[string]bool{}, timeouts: map[string]time.Duration{}}
	for i := range 14 {
		g.addrs = append(g.addrs, fmt.Sprint("10.244.0.", i+1))
	}
	for _, namespace := range []string{"db", "web"} {
		g.api.Apply(fixture.Namespace(namespace), fixture.With(fixture.Pod(namespace, "plain", g.pick(g.addrs...)), g.seededUID))
		g.service(namespace, "etcd")
		g.service(namespace, "app")
		g.hastyClient(namespace)
	}
	g.api.Apply(fixture.With(fixture.Pod("kube-system", "cache", g.pick(g.addrs...)), fixture.OnNode(otherNode), g.seededUID))
	g.block()
	return g
}

// hastyClient adds a pod whose resolver has a short timeout. No other pod shows its address.
func (g *generated) hastyClient(namespace string) {
	addr, seconds := fmt.Sprint("10.244.1.", len(g.timeouts)+1), 1+g.IntN(4)
	g.timeouts[addr] = time.Duration(seconds) * time.Second
	g.api.Apply(fixture.With(fixture.Pod(namespace, "hasty", addr), fixture.ResolverOptions(fmt.Sprint("timeout:", seconds)), g.seededUID))
}

// replacePods gives some published members a new pod and address, of which only the kubernetes plugin hears.
func (g *generated) replacePods() {
	g.lagging = true
	g.api.SetFaults(fakeapi.Faults{Watches: fakeapi.WatchStalls, Agent: pluginName})
	for i, p := range g.published {
		for j, old := range p.pods {
			if g.oneIn(2) {
				p.pods[j] = fixture.With(fixture.WithAddrs(old, fmt.Sprintf("10.244.%d.%d", i+2, j+1)), g.seededUID)
				g.api.Apply(p.pods[j])
			}
		}
		g.api.Apply(fixture.Slice(p.service, p.pods...))
	}
	synctest.Wait()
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
	g.published = append(g.published, publication{svc, published})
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
	if g.oneIn(3) {
		g.spec.upstream.delay = time.Duration(g.IntN(4000)) * time.Millisecond
	}
	needsKubernetes := g.spec.kubernetes != "" || g.spec.podptr == "podptr db" // for its filters, or for the cluster domain
	g.spec.standalone = !needsKubernetes && g.oneIn(2)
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

// lookup is one query, with its outcomes with podptr and without.
type lookup struct {
	subject, from    string
	ours, theirs     *dns.Msg
	took, theirsTook time.Duration
}

// timeoutOf returns after how long a client gives up on one query.
func (g *generated) timeoutOf(client string) time.Duration {
	return cmp.Or(g.timeouts[client], 5*time.Second)
}

// mayMissTheUpstream reports whether the manual allows podptr to answer before a slow upstream has.
func (g *generated) mayMissTheUpstream(l lookup) bool {
	limit := g.timeoutOf(l.from) * 9 / 10
	if _, isHasty := g.timeouts[l.from]; !isHasty { // any other address may be unassigned, and so a forwarder's
		limit = forwarderWait
		if g.etcd[l.subject] || g.namesAStartingMember(l) {
			limit = 250 * time.Millisecond
		}
	}
	return l.theirsTook > limit
}

// namesAStartingMember reports whether podptr has answered by an announcement, or by the assume option.
func (g *generated) namesAStartingMember(l lookup) bool {
	return slices.ContainsFunc(data(l.ours), func(name string) bool {
		return slices.ContainsFunc(g.members[name], func(p *corev1.Pod) bool { return p.Status.PodIP == "" && p.Spec.Subdomain == "etcd" })
	})
}

// judge returns what is wrong with podptr's reply beside that of CoreDNS without it, or "".
func (g *generated) judge(l lookup) string {
	ours, theirs := l.ours, l.theirs
	added := slices.DeleteFunc(data(ours), func(v string) bool { return slices.Contains(data(theirs), v) })
	lost := slices.DeleteFunc(data(theirs), func(v string) bool { return slices.Contains(data(ours), v) })
	hidden := g.spec.kubernetes == "noendpoints" || theirs.Rcode == dns.RcodeNameError && len(theirs.Ns) == 0 // only template has no SOA
	mayExist := len(added) > 0 || theirs.Rcode == dns.RcodeNameError && ours.Rcode == dns.RcodeSuccess
	switch {
	case len(lost) > 0 && !g.mayMissTheUpstream(l):
		return "a record is lost"
	case slices.ContainsFunc(added, func(v string) bool { return !g.mayAdd(l.subject, v) }):
		return "a record is no member's"
	case hidden && mayExist, g.spec.kubernetes == "namespaces db" && strings.Contains(l.subject+fmt.Sprint(added), ".web.") && mayExist:
		return "a hidden name is revealed"
	case ours.Truncated != theirs.Truncated, ours.Rcode != theirs.Rcode && !mayExist:
		return "the code or the TC bit differs"
	case len(ours.Answer) > 0 && len(theirs.Answer) > 0 && ours.Answer[0].Header().Ttl > theirs.Answer[0].Header().Ttl:
		return "it lives longer in caches"
	case l.took >= g.timeoutOf(l.from) && l.theirsTook < g.timeoutOf(l.from):
		return fmt.Sprint("the client times out, since it took ", l.took)
	case l.took > fullWait, slices.Contains(data(theirs), vm) && l.took > max(externalPTRWait, l.theirsTook):
		return fmt.Sprint("it took ", l.took)
	case g.addsAReplacedPod(l, added):
		return "the name leads to a replaced pod"
	}
	return ""
}

// addsAReplacedPod reports whether podptr has added an old address to an answer with a new one.
func (g *generated) addsAReplacedPod(l lookup, added []string) bool {
	isNew := func(value string) bool {
		return strings.HasPrefix(value, "10.244.") && !slices.Contains(g.addrs, value)
	}
	return len(added) > 0 && slices.ContainsFunc(data(l.theirs), isNew)
}

// unconfirmedEnd returns a name that podptr has put first or last, in the place of another, and that does not lead
// back to the address. glibc and Java read the first PTR and musl the last. etcd's names may stand there, since etcd does not confirm them.
func (g *generated) unconfirmedEnd(l lookup, with realBlock) string {
	ours, theirs := data(l.ours), data(l.theirs)
	if len(theirs) == 0 || l.theirs.Answer[0].Header().Rrtype != dns.TypePTR || !slices.Contains(ours, theirs[0]) {
		return ""
	}
	for _, name := range []string{ours[0], ours[len(ours)-1]} {
		overridden := strings.Contains(strings.Join(g.spec.between, " "), name) // by hosts or template
		if slices.Contains(theirs, name) || strings.Contains(name, ".etcd.") || overridden || g.lagging && g.spec.standalone {
			continue
		}
		if !slices.Contains(data(with.exchange(&udpClient{addr: l.from}, query(name, dns.TypeA))), l.subject) {
			return name
		}
	}
	return ""
}

// ask sends a random query to both servers.
func (g *generated) ask(with, without realBlock) (l lookup, qtype uint16) {
	clients := slices.DeleteFunc(slices.Clone(g.addrs), func(addr string) bool { return g.etcd[addr] })
	hasty := slices.Sorted(maps.Keys(g.timeouts))
	l.from = g.pick(slices.Concat(clients, hasty, hasty, []string{otherNode, unknown})...)
	l.subject = g.pick(slices.Concat(g.addrs, g.addrs, slices.Sorted(maps.Keys(g.members)), []string{"192.0.2.9", "etcd.db.svc.cluster.local."})...)
	qtype = dns.TypeA
	if _, err := netip.ParseAddr(l.subject); err == nil {
		qtype = dns.TypePTR
	}
	if g.oneIn(6) {
		qtype = []uint16{dns.TypeAAAA, dns.TypeSRV, dns.TypeTXT, dns.TypeANY}[g.IntN(4)]
	}
	req := query(l.subject, qtype)
	if g.oneIn(8) {
		req.Question[0].Name = strings.ToUpper(req.Question[0].Name)
	}
	if g.oneIn(2) {
		req.SetEdns0(1232, false)
	}
	var w dns.ResponseWriter = &udpClient{addr: l.from}
	if g.oneIn(4) {
		w = &tcpClient{udpClient{addr: l.from}}
	}
	timed := func(b realBlock) (*dns.Msg, time.Duration) {
		began := time.Now()
		return b.exchange(w, req), time.Since(began)
	}
	l.theirs, l.theirsTook = timed(without)
	l.ours, l.took = timed(with)
	return l, qtype
}

func TestNobodyButEtcdLosesAnAnswer(t *testing.T) {
	var changed, held int
	for seed := range uint64(200) {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := generate(seed)
			stock := g.spec
			stock.podptr = ""
			with, without := startBlock(t, g.api, g.spec), startBlock(t, g.api, stock)
			defer time.Sleep(time.Minute) // for the upstream
			for i := range 150 {
				if i == 100 && g.oneIn(2) {
					g.replacePods()
				}
				l, qtype := g.ask(with, without)
				fault := g.judge(l)
				if name := g.unconfirmedEnd(l, with); name != "" {
					fault = name + " is first or last, and does not lead back"
				}
				if fault != "" {
					t.Fatalf("%s %s from %s: %s\n with: %s\n without: %s\n%+v", dns.TypeToString[qtype], l.subject, l.from, fault, summary(l.ours), summary(l.theirs), g.spec)
				}
				if len(l.ours.Answer) > len(l.theirs.Answer) {
					changed++
				}
				if l.took > max(l.theirsTook, quickWait) {
					held++
				}
			}
		})
	}
	if changed < 500 || held < 500 {
		t.Errorf("only %d replies had more records, and %d were held", changed, held)
	}
}
