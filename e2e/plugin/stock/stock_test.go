// Package stock shows that whatever is not about a member gets the reply that it gets without podptr.
package stock

import (
	"flag"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var seed = flag.Uint64("seed", 1, "seed of the cluster and the queries")

const (
	queriesPerCorefile = 3000
	blockedAddr        = "10.250.255.2"
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{})
	m.Run()
}

// variant is kubeadm's Corefile with additions.
type variant struct {
	name, plugins, kubernetes string
	visible                   func(*corev1.Service) bool
	shows                     string // a kind of reply that proves the addition was at work
	searchSuffix              string // one that the addition replaces with the cluster's domain
}

func everyService(*corev1.Service) bool { return true }
func inShown(s *corev1.Service) bool    { return strings.HasPrefix(s.Namespace, "shown") }
func labelled(s *corev1.Service) bool   { return s.Labels["dns"] == "yes" }

var kubeadm = variant{name: "kubeadm", visible: everyService, shows: "truncated"}

var variants = []variant{
	kubeadm,
	{name: "namespaces", kubernetes: "namespaces shown-a shown-b", visible: inShown, shows: "NXDOMAIN"},
	{name: "namespace_labels", kubernetes: "namespace_labels dns=yes", visible: inShown, shows: "NXDOMAIN"},
	{name: "labels", kubernetes: "labels dns=yes", visible: labelled, shows: "NXDOMAIN"},
	{name: "autopath", plugins: "autopath @kubernetes", kubernetes: "pods verified", visible: everyService, shows: "autopath", searchSuffix: ".shown-a" + domain},
	{name: "rewrite", plugins: "rewrite name suffix .corp.example. " + domain + " answer auto", visible: everyService, shows: "rewrite", searchSuffix: ".corp.example."},
	{name: "acl", plugins: "acl {\n block net " + blockedAddr + "\n}", visible: everyService, shows: "REFUSED"},
	{name: "transfer", plugins: "transfer cluster.local {\n to *\n}", visible: everyService, shows: "transfer"},
}

func TestSameAsStock(t *testing.T) {
	cluster, err := lab.Start(t.Context(), lab.Options{Controllers: true, Family: lab.DualStack})
	rig.Check(t, err, lab.AddAddress(blockedAddr))
	g := &generator{Rand: rand.New(rand.NewPCG(*seed, 0)), t: t, cluster: cluster}
	g.generate()
	w := g.snapshot()
	t.Logf("seed %d: %d pods, %d Services", *seed, len(w.pods), len(w.services))
	// Each run has its own queries, whichever others are run.
	queries := func(run int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(run+1))) }

	for i, v := range variants {
		t.Run(v.name, func(t *testing.T) {
			p := startPair(t, v, "podptr")
			p.members = w.members(v.visible)
			p.compare(w, queries(i))
			if v.name == "transfer" {
				p.compareTransfers()
			}
			p.demand()
		})
	}
	t.Run("a member is stuck", func(t *testing.T) { withAMemberStuck(t, cluster, w, queries(len(variants))) })
	t.Run("podptr's watch is broken", func(t *testing.T) {
		g.t = t
		withTheWatchBroken(t, g, w, queries(len(variants)+1))
	})
}

// demand fails a run that never met one of the usual kinds of reply, or one of more.
func (p *pair) demand(more ...string) {
	p.t.Log(p.seen)
	for _, kind := range append(more, p.shows, "A", "AAAA", "PTR", "SRV", "TXT",
		"member A", "member AAAA", "member NODATA", "member PTR", "member PTR among others", "member PTR that stock lacks") {
		if p.seen[kind] == 0 {
			p.t.Errorf("no reply was of the kind %q", kind)
		}
	}
}

// One client is a pod in the stuck member's namespace, and the other counts as a forwarder. Both are held.
func withAMemberStuck(t *testing.T, cluster *lab.Cluster, w world, r *rand.Rand) {
	stuck := synth.Member("shown-a", "app0", "nobody") // a name that the queries have
	rig.Check(t, synth.Create(t.Context(), cluster.Client, stuck))
	defer func() {
		rig.Check(t, cluster.Client.CoreV1().Pods(stuck.Namespace).Delete(t.Context(), stuck.Name, *metav1.NewDeleteOptions(0)))
	}()
	p := startPair(t, kubeadm, "podptr")
	rig.AwaitMetric(t, probe.Starting, 1, p.ours)
	p.members, p.mayHold = w.members(everyService), w.free()
	p.compare(w, r)
	p.demand("short-lived")
	if rig.Metric(t, probe.Waits("timeout"), p.ours) == 0 {
		t.Error("no query was held")
	}
}

// Members are replaced while podptr cannot see it. It must follow the kubernetes plugin where that
// has an answer, and keep its old one elsewhere.
func withTheWatchBroken(t *testing.T, g *generator, before world, r *rand.Rand) {
	proxy := rig.NewAPIProxy(t, g.cluster, nil)
	p := startPair(t, kubeadm, "podptr { kubeconfig "+proxy.Kubeconfig+" }")
	rig.AwaitMetric(t, probe.Healthy, 1, p.ours)
	proxy.Throttle()
	rig.AwaitMetric(t, probe.Healthy, 0, p.ours)

	g.swapAddresses(before)
	after := g.snapshot()
	g.awaitServers(p.stock, p.ours)
	known, actual := before.members(everyService), after.members(everyService)
	p.members, p.replaced = members{names: known.names, published: actual.published}, map[string]bool{}
	for reverseName, name := range known.names {
		p.replaced[reverseName] = actual.names[reverseName] != name
	}
	p.compare(after, r)
	p.demand("replaced member's PTR")
}
