package stock

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

var (
	namespaces = []string{"shown-a", "shown-b", "hidden"}
	shown      = map[string]string{"dns": "yes"}
)

// clientAddr is a pod's in shown-a, which autopath needs.
const clientAddr = "10.250.255.1"

// generator fills a cluster. The real controllers make its EndpointSlices and its Deployments' pods.
type generator struct {
	*rand.Rand
	t       *testing.T
	cluster *lab.Cluster
	addrs   int
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// errOf drops a result.
func errOf[T any](_ T, err error) error { return err }

func (g *generator) generate() {
	ctx, client := g.t.Context(), g.cluster.Client
	// The EndpointSlice controller leaves out most pods whose Node it does not know.
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: synth.NodeName}}
	rig.Check(g.t, errOf(client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})))
	for _, name := range namespaces {
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if name != "hidden" {
			ns.Labels = shown
		}
		rig.Check(g.t, errOf(client.CoreV1().Namespaces().Create(ctx, ns, metav1.CreateOptions{})))
		for i := range 16 {
			g.workload(name, fmt.Sprint("app", i), i%8)
		}
	}
	rig.Check(g.t, synth.Create(ctx, client, fixture.Pod("shown-a", "client", clientAddr)), lab.AddAddress(clientAddr))
	g.awaitControllers()
}

func (g *generator) workload(namespace, name string, kind int) {
	ctx, client := g.t.Context(), g.cluster.Client
	svc := fixture.Headless(namespace, name)
	svc.UID, svc.Spec.PublishNotReadyAddresses = "", g.IntN(2) == 0
	svc.Spec.IPFamilies = pick(g.Rand, svc.Spec.IPFamilies, svc.Spec.IPFamilies[:1], svc.Spec.IPFamilies[1:])
	svc.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
	if len(svc.Spec.IPFamilies) == 2 {
		svc.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	svc.Spec.Ports = []corev1.ServicePort{{Name: "peer", Port: 2380}}
	if g.IntN(3) > 0 {
		svc.Labels = shown
	}

	switch kind {
	case 0, 1: // members, beside pods that each miss one condition of membership
		g.namedPods(svc)
	case 2: // the same, behind a second Service too
		g.namedPods(svc)
		second := svc.DeepCopy()
		second.Name += "-too"
		rig.Check(g.t, errOf(client.CoreV1().Services(namespace).Create(ctx, second, metav1.CreateOptions{})))
	case 3: // the same pods behind a cluster IP, where none is a member
		svc.Spec.ClusterIP, svc.Spec.ClusterIPs = "", nil
		g.namedPods(svc)
	case 4: // and behind a Service without a selector, which has a hand-made EndpointSlice
		svc.Spec.Selector = nil
		slice := fixture.Slice(svc, g.namedPods(svc)[0], fixture.Pod(namespace, "outside", "192.0.2.7"))
		slice.UID, slice.Ports = "", []discoveryv1.EndpointPort{{Name: new("peer"), Port: new(int32(2380))}}
		rig.Check(g.t, errOf(client.DiscoveryV1().EndpointSlices(namespace).Create(ctx, slice, metav1.CreateOptions{})))
	case 5:
		svc.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: pick(g.Rand, "example.org", "kubernetes.default.svc.cluster.local")}
	case 6: // headless, and too many for a plain UDP reply
		g.deployment(svc, 20)
	case 7:
		svc.Spec.ClusterIP, svc.Spec.ClusterIPs = "", nil
		g.deployment(svc, 3)
	}
	rig.Check(g.t, errOf(client.CoreV1().Services(namespace).Create(ctx, svc, metav1.CreateOptions{})))
}

// running reports the next address of each family, and is ready more often than not.
func (g *generator) running(pod *corev1.Pod) *corev1.Pod {
	g.addrs++
	pod = fixture.WithAddrs(pod, fmt.Sprintf("10.250.%d.%d", g.addrs/256, g.addrs%256), fmt.Sprintf("fd00:250::%x", g.addrs))
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: pick(g.Rand, corev1.ConditionTrue, corev1.ConditionTrue, corev1.ConditionFalse)}}
	return fixture.With(pod, fixture.OnNode(fmt.Sprint("10.250.254.", 1+g.IntN(3))))
}

func (g *generator) namedPods(svc *corev1.Service) (pods []*corev1.Pod) {
	for _, name := range []string{"plain-0", "plain-1", "terminating", "finished", "host", "unselected", "nameless"} {
		pod := g.running(fixture.Member(svc.Namespace, svc.Name, name))
		pod.Name = svc.Name + "-" + name
		switch name {
		case "finished":
			pod.Status.Phase = pick(g.Rand, corev1.PodSucceeded, corev1.PodFailed)
		case "host":
			pod.Spec.HostNetwork = true
			pod = fixture.WithAddrs(pod, pod.Status.HostIP)
		case "unselected":
			pod.Labels = nil
		case "nameless":
			pod.Spec.Hostname = ""
		}
		rig.Check(g.t, synth.Create(g.t.Context(), g.cluster.Client, pod))
		if name == "terminating" { // no kubelet will finish it
			rig.Check(g.t, g.cluster.Client.CoreV1().Pods(pod.Namespace).Delete(g.t.Context(), pod.Name, metav1.DeleteOptions{}))
		}
		pods = append(pods, pod)
	}
	return pods
}

func (g *generator) deployment(svc *corev1.Service, replicas int32) {
	ctx, client, selector := g.t.Context(), g.cluster.Client, &metav1.LabelSelector{MatchLabels: svc.Spec.Selector}
	rig.Check(g.t, errOf(client.AppsV1().Deployments(svc.Namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: svc.Name},
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: svc.Spec.Selector}, Spec: synth.Placed(corev1.PodSpec{}),
		}},
	}, metav1.CreateOptions{})))
	var pods *corev1.PodList
	rig.Check(g.t, lab.Await(ctx, "the Deployment's pods", time.Minute, func(ctx context.Context) (err error) {
		pods, err = client.CoreV1().Pods(svc.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
		if err == nil && len(pods.Items) != int(replicas) {
			return fmt.Errorf("%d exist", len(pods.Items))
		}
		return err
	}))
	for _, pod := range pods.Items {
		rig.Check(g.t, errOf(client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, g.running(&pod), metav1.UpdateOptions{})))
	}
}

// swapAddresses replaces both plain pods of each Service with new ones that have each other's addresses.
func (g *generator) swapAddresses(w world) {
	ctx, client := g.t.Context(), g.cluster.Client
	for i, first := range w.pods {
		if first.Spec.Hostname != "plain-0" {
			continue
		}
		second := w.pods[i+1] // a list is in order of name
		first.Status, second.Status = second.Status, first.Status
		for _, pod := range []corev1.Pod{first, second} {
			pod.ResourceVersion = ""
			rig.Check(g.t, client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)), synth.Create(ctx, client, &pod))
		}
	}
	g.awaitControllers()
}

// snapshot reads the cluster.
func (g *generator) snapshot() world {
	pods, podErr := g.cluster.Client.CoreV1().Pods("").List(g.t.Context(), metav1.ListOptions{})
	services, serviceErr := g.cluster.Client.CoreV1().Services("").List(g.t.Context(), metav1.ListOptions{})
	rig.Check(g.t, podErr, serviceErr)
	return world{pods.Items, services.Items}
}

// An endpoint is what an EndpointSlice says of a pod.
type endpoint struct {
	service     string
	pod         types.UID
	addr        string
	terminating bool
}

// endpoints returns those that the controller must make for the Services with a selector.
func (w world) endpoints() map[endpoint]bool {
	want := map[endpoint]bool{}
	for _, svc := range w.services {
		for _, pod := range w.pods {
			selected := svc.Spec.Selector != nil && pod.Namespace == svc.Namespace && labels.SelectorFromSet(svc.Spec.Selector).Matches(labels.Set(pod.Labels))
			if !selected || pod.Status.Phase != corev1.PodRunning {
				continue
			}
			for _, addr := range pod.Status.PodIPs {
				if slices.Contains(svc.Spec.IPFamilies, family(addr.IP)) {
					want[endpoint{svc.Name, pod.UID, addr.IP, pod.DeletionTimestamp != nil}] = true
				}
			}
		}
	}
	return want
}

// awaitControllers returns when the EndpointSlices show the pods as they are.
func (g *generator) awaitControllers() {
	want := g.snapshot().endpoints()
	rig.Check(g.t, lab.Await(g.t.Context(), "the EndpointSlices", 2*time.Minute, func(ctx context.Context) error {
		list, err := g.cluster.Client.DiscoveryV1().EndpointSlices("").List(ctx, metav1.ListOptions{
			LabelSelector: discoveryv1.LabelManagedBy + "=endpointslice-controller.k8s.io",
		})
		if err != nil {
			return err
		}
		got := map[endpoint]bool{}
		for _, slice := range list.Items {
			for _, e := range slice.Endpoints {
				got[endpoint{slice.Labels[discoveryv1.LabelServiceName], e.TargetRef.UID, e.Addresses[0], *e.Conditions.Terminating}] = true
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("their %d endpoints are not the %d that the pods call for", len(got), len(want))
		}
		return nil
	}))
}

// awaitServers returns when servers have heard of all changes to EndpointSlices so far.
// A watch keeps the order of events, so it is enough that they have heard of one more.
func (g *generator) awaitServers(servers ...*lab.CoreDNS) {
	const addr = "192.0.2.99"
	svc := synth.Headless("shown-a", "latest", 80)
	svc.Spec.Selector = nil
	slice := fixture.Slice(svc, fixture.Pod(svc.Namespace, "latest", addr))
	slice.UID, slice.Ports = "", []discoveryv1.EndpointPort{{Name: new("peer"), Port: new(int32(80))}}
	rig.Check(g.t, synth.CreateService(g.t.Context(), g.cluster.Client, svc),
		errOf(g.cluster.Client.DiscoveryV1().EndpointSlices(svc.Namespace).Create(g.t.Context(), slice, metav1.CreateOptions{})))
	for _, d := range servers {
		rig.Check(g.t, d.Await(g.t.Context(), time.Minute, func(context.Context) error {
			return probe.Client{Server: d.Addr}.Expect(probe.A("latest.shown-a"+domain), addr)
		}))
	}
}
