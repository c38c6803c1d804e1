package jointest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/membership"
)

// chooseRoute decides which server the test's pods ask, and says so.
func (t *joinTest) chooseRoute(ctx context.Context) error {
	pods, err := t.podsWithOwnNameserver(ctx)
	if err != nil {
		return err
	}
	t.nameserver = t.options.dns
	scope := clusterdns.Scope{PodsOfStandalone: t.workspace.ownsNamespace && t.nameserver == "", Clients: []clusterdns.Client{{Nameserver: t.nameserver}}}
	for _, pod := range pods {
		scope.Clients = append(scope.Clients, clusterdns.Client{Nameserver: clusterdns.Nameserver(&pod.Spec)})
	}
	snapshot, err := clusterdns.Load(ctx, t.cluster, clusterdns.Selection{}, scope)
	if err != nil {
		return err
	}
	if pod, nameserver := podToCopy(snapshot, pods); t.nameserver == "" && nameserver != "" {
		t.nameserver = nameserver
		t.logf("Giving the test's pods the dnsConfig that pod %s has.", pod)
	}
	t.route = remedy.For(snapshot).RouteOf(clusterdns.Client{Nameserver: t.nameserver})
	for _, p := range health.Forbidden(snapshot) {
		t.logf("Of cluster DNS, %s.", p.Cause)
	}
	t.logf("%s", t.route)
	if t.domain = cmp.Or(t.options.clusterDomain, snapshot.Domain()); t.domain == "" {
		t.domain = clusterdns.DefaultDomain
		t.logf("Taking the cluster domain to be %s, since no Corefile can be read.", t.domain)
	}
	if t.report.Route = t.route.Kind; t.route.Kind != clusterdns.RouteUnknown {
		t.report.Podptr = new(t.route.PodptrServer() != nil)
	}

	// The test's members would be refused however well podptr works for others.
	layout := t.workspace.layout()
	if options, known := t.route.Options(); known && !options.Admits(layout.Namespace, layout.ServiceName()) {
		return fmt.Errorf("%s; name one that podptr serves with -n", health.OptionProblems(t.route, layout.Namespace, layout.ServiceName())[0].Cause)
	}
	return nil
}

// podsWithOwnNameserver returns those in the user's namespace. There are none if the test makes a namespace of its own.
func (t *joinTest) podsWithOwnNameserver(ctx context.Context) ([]corev1.Pod, error) {
	if t.workspace.ownsNamespace {
		return nil, nil
	}
	pods, err := kube.Read(ctx, "list the pods of namespace "+t.workspace.namespace, func() (*corev1.PodList, error) {
		return t.cluster.Client.CoreV1().Pods(t.workspace.namespace).List(ctx, metav1.ListOptions{LabelSelector: "!" + runLabel})
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return clusterdns.Nameserver(&pod.Spec) == "" }), nil
}

// podToCopy finds a pod whose nameserver the test should ask in place of cluster DNS. In the user's namespace that is
// a member with its own, whatever it is. Elsewhere it is a client of the standalone, if only that way leads to podptr.
func podToCopy(snapshot *clusterdns.Snapshot, inNamespace []corev1.Pod) (name, nameserver string) {
	standalone := snapshot.Standalone.Value()
	if all, listed := snapshot.Pods.Get(); listed && len(all.Clients) > 0 && snapshot.Follow(clusterdns.Client{}).PodptrServer() == nil {
		return all.Clients[0].String(), standalone.Address()
	}
	for _, pod := range inNamespace {
		own, reason := clusterdns.Nameserver(&pod.Spec), membership.OfPod(&pod)
		worthCopying := reason == membership.Member || reason != membership.Finished && standalone.Is(own)
		if worthCopying && (name == "" || membership.PodHasEtcdPort(&pod)) {
			name, nameserver = pod.Namespace+"/"+pod.Name, own
		}
	}
	return name, nameserver
}

// useNameserver has a pod ask the server that was chosen in place of cluster DNS, if there is one.
func (t *joinTest) useNameserver(spec *corev1.PodSpec) {
	if t.nameserver != "" {
		spec.DNSPolicy, spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{
			Nameservers: []string{t.nameserver},
			Searches:    remedy.SearchPath(t.workspace.namespace, t.domain),
			Options:     []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}},
		}
	}
}
