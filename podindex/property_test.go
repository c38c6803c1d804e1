package podindex

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The pools are small, so that names and addresses collide all the time.
var (
	namespaces   = []string{"a", "b"}
	serviceNames = []string{"etcd", "etcd2"}
	hostnames    = []string{"h0", "h1", "h2"}
	addrs4       = []string{"10.1.0.1", "10.1.0.2", "10.1.9.3", "10.2.0.1", "10.96.0.1", "192.168.0.1"}
	addrs6       = []string{"fd00:1::1", "fd00:1::2", "fd00:2::1"}
	nodeAddrs    = []string{"192.168.0.1", "192.168.0.2"}
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, from []T) T { return from[g.IntN(len(from))] }
func (g generator) oneIn(n int) bool      { return g.IntN(n) == 0 }

func (g generator) minutesAgo(n int) metav1.Time {
	return metav1.NewTime(time.Now().Add(-time.Duration(g.IntN(n)) * time.Minute))
}

// identity keeps the UID of an object of that name more often than not.
func (g generator) identity(meta *metav1.ObjectMeta, old metav1.Object) bool {
	if !reflect.ValueOf(old).IsNil() && !g.oneIn(4) {
		meta.UID, meta.CreationTimestamp = old.GetUID(), old.GetCreationTimestamp()
		return true
	}
	meta.UID = types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", g.Uint32(), g.Uint32()))
	meta.CreationTimestamp = g.minutesAgo(3)
	return false
}

func (g generator) pod(existing map[string]*corev1.Pod) *corev1.Pod {
	var addrs []string
	if !g.oneIn(3) {
		addrs = append(addrs, pick(g, addrs4))
	}
	if g.oneIn(3) {
		addrs = append(addrs, pick(g, addrs6))
	}
	p := fixture.Member(pick(g, namespaces), pick(g, serviceNames), pick(g, hostnames), addrs...)
	p.Name = fmt.Sprint("pod", g.IntN(5))
	p.Spec.HostNetwork = g.oneIn(12)
	if g.oneIn(5) {
		p.Spec.Hostname = ""
	}
	if g.oneIn(4) {
		p.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 2380}}}}
	}
	if g.oneIn(3) {
		fixture.ResolverOptions(pick(g, []string{"timeout:1", "timeout:2", "timeout:9"}))(p)
	}
	if old := existing[nameOf(p)]; g.identity(&p.ObjectMeta, old) {
		p.Spec = old.Spec
	}
	p.Spec.NodeName = pick(g, []string{"", "fargate-node", "node", "node", "node", "node"})
	p.Labels = map[string]string{"app": p.Spec.Subdomain, "tier": pick(g, []string{"", "x", "x", "xy"})}
	if g.oneIn(6) {
		p.Labels["app"] = pick(g, serviceNames)
	}
	if !g.oneIn(4) {
		fixture.OnNode(pick(g, nodeAddrs))(p)
	}
	if g.oneIn(2) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, LastTransitionTime: g.minutesAgo(14)}}
	}
	if g.oneIn(6) {
		fixture.OnLostNode(p)
	}
	if g.oneIn(2) {
		fixture.Announcing(pick(g, addrs4), pick(g, addrs6))(p)
	}
	if g.oneIn(3) {
		p.DeletionTimestamp = new(metav1.NewTime(g.minutesAgo(4).Add(2 * time.Minute)))
	}
	if !g.oneIn(3) {
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	}
	if g.oneIn(10) {
		p.Status.Phase = pick(g, []corev1.PodPhase{corev1.PodFailed, corev1.PodSucceeded})
	}
	return p
}

func (g generator) service(existing map[string]*corev1.Service) *corev1.Service {
	s := fixture.Headless(pick(g, namespaces), pick(g, serviceNames))
	g.identity(&s.ObjectMeta, existing[nameOf(s)])
	s.Spec.PublishNotReadyAddresses = g.oneIn(2)
	s.Spec.IPFamilies = pick(g, [][]corev1.IPFamily{s.Spec.IPFamilies, s.Spec.IPFamilies[:1], s.Spec.IPFamilies[1:]})
	if g.oneIn(3) {
		fixture.ForEtcd(s)
	}
	switch g.IntN(8) {
	case 0:
		s.Spec.ClusterIPs = []string{pick(g, addrs4), pick(g, addrs6)}
		s.Spec.ClusterIP = s.Spec.ClusterIPs[0]
	case 1:
		s.Spec.Selector = nil
	case 2:
		s.Spec.Selector["tier"] = pick(g, []string{"", "x"})
	}
	return s
}

func nameOf(obj metav1.Object) string { return obj.GetNamespace() + "/" + obj.GetName() }

// feed is one resource's objects and the informer that hears of them, unless its watch is broken.
type feed[O object, R record[R]] struct {
	driver[O, R]
	objects map[string]O
	broken  bool
}

func (f *feed[O, R]) step(g generator, next O) {
	if f.broken = f.broken || g.oneIn(30); g.oneIn(5) {
		// The deleted object differs from the stored one, as it does when a pod finishes.
		if delete(f.objects, nameOf(next)); !f.broken {
			f.remove(next)
		}
	} else if f.objects[nameOf(next)] = next; !f.broken {
		f.update(next) // with a new UID too, as a relist presents a successor
	}
	if f.broken && g.oneIn(4) {
		f.reconnect(g)
	}
}

func (f *feed[O, R]) reconnect(g generator) {
	f.broken = false
	keys := slices.Sorted(maps.Keys(f.objects))
	var list []O
	for _, i := range g.Perm(len(keys)) {
		list = append(list, f.objects[keys[i]])
	}
	f.relist(list)
}

type reader interface {
	Lookup(netip.Addr) Address
	Addresses(string) (Member, []netip.Addr)
	Starts() Starts
	InPodBlock(netip.Addr) bool
	Survey(client, addr netip.Addr) Survey
	Count() (int, int)
	Client(netip.Addr) Client
	StartingIn(...Service) []Member
}

// asSet prints values without regard to their order or to repeats.
func asSet[T any](values []T) string {
	set := map[string]bool{}
	for _, v := range values {
		set[fmt.Sprint(v)] = true
	}
	return fmt.Sprint(set)
}

func describe(c Client) string {
	return fmt.Sprint(c.Namespace, c.Pod, c.Resolver.Timeout(), c.IsMember, c.StartingInNamespace, asSet(c.EtcdServices), asSet(c.JoiningServices))
}

// everything asks r every question that the pools allow.
func everything(r reader) map[string]string {
	out := map[string]string{"count": fmt.Sprint(r.Count()), "starting etcds": asSet(r.Starts().EtcdServices)}
	for _, s := range slices.Concat(addrs4, addrs6, nodeAddrs, []string{"10.1.200.1", "fd00:1:0:9::1"}) {
		addr := netip.MustParseAddr(s)
		out[s] = fmt.Sprintf("%+v in a pod's block=%v", r.Lookup(addr), r.InPodBlock(addr))
		out["client "+s] = describe(r.Client(addr))
		survey := r.Survey(netip.MustParseAddr(addrs4[0]), addr)
		out["survey "+s] = fmt.Sprint(describe(survey.Client), survey.Starts.Any, survey.Address, survey.InPodBlock, asSet(survey.Announcers))
	}
	out["starts"] = fmt.Sprint(r.Starts().Any, r.Starts().AnyEtcdHasJoiner)
	for _, namespace := range namespaces {
		for _, service := range serviceNames {
			twice := slices.Repeat([]Service{{namespace, service}}, 2)
			starting := r.StartingIn(twice...)
			out["starting in "+service+"."+namespace] = fmt.Sprint(len(starting), asSet(starting))
			for _, host := range hostnames {
				name := host + "." + service + "." + namespace
				out[name] = fmt.Sprint(r.Addresses(name))
			}
		}
	}
	return out
}

func TestAnyHistoryMatchesBruteForce(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { playHistory(t, seed) })
		})
	}
}

func playHistory(t *testing.T, seed uint64) {
	g, ix := generator{rand.New(rand.NewPCG(seed, 0))}, newIndex()
	pods := &feed[*corev1.Pod, *pod]{objects: map[string]*corev1.Pod{}, driver: podDriver(t, ix)}
	services := &feed[*corev1.Service, *service]{objects: map[string]*corev1.Service{}, driver: serviceDriver(t, ix)}
	admit := func(namespace, service string) bool { return seed%2 == 0 || namespace != "a" || service != "etcd" }
	view := ix.View(admit, noService) // one for all steps, so that an outdated summary of starts would show

	for step := range 300 {
		switch n := g.IntN(10); {
		case n < 7:
			pods.step(g, g.pod(pods.objects))
		case n < 9:
			services.step(g, g.service(services.objects))
		default:
			time.Sleep(time.Duration(g.IntN(4)) * time.Minute)
			synctest.Wait()
		}
		if pods.broken || services.broken {
			continue
		}
		got := everything(view)
		for question, want := range everything(newModel(pods.objects, services.objects, admit)) {
			if got[question] != want {
				t.Fatalf("step %d, %s:\n got %s\nwant %s", step, question, got[question], want)
			}
		}
	}

	clear(pods.objects)
	clear(services.objects)
	pods.reconnect(g)
	services.reconnect(g)
	ix.startsVersion, ix.releases = 0, newReleases() // these two outlive the objects
	if !reflect.DeepEqual(ix, newIndex()) {
		t.Errorf("an empty cluster leaves entries behind: %+v", ix)
	}
}
