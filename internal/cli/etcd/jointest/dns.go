package jointest

import (
	"cmp"
	"context"
	"errors"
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
	pods, err := t.usersPods(ctx)
	if err != nil {
		return err
	}
	t.nameserver = t.options.dns
	scope := clusterdns.Scope{PodsOfStandalone: t.workspace.ownsNamespace && t.nameserver == "", Clients: []clusterdns.Client{{Nameserver: t.nameserver}}}
	for i := range pods {
		scope.Clients = append(scope.Clients, clusterdns.ClientOf(&pods[i]))
	}
	snapshot, err := clusterdns.Load(ctx, t.cluster, clusterdns.Selection{}, scope)
	if err != nil {
		return err
	}
	if whose, nameserver := t.nameserverToCopy(snapshot, pods); t.nameserver == "" && nameserver != "" {
		t.nameserver = nameserver
		t.logf("Giving the test's pods the dnsConfig that %s.", whose)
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

	t.warnOfUncoveredMembers(pods)

	// The test's members would be refused however well podptr works for others.
	layout := t.workspace.layout()
	if options, known := t.route.Options(); known && !options.Admits(layout.Namespace, layout.ServiceName()) {
		return fmt.Errorf("%s; name one that podptr serves with -n", health.OptionProblems(t.route, layout.Namespace, layout.ServiceName())[0].Cause)
	}
	return nil
}

// usersPods returns the running pods of the user's namespace. There are none if the test makes a namespace of its own.
func (t *joinTest) usersPods(ctx context.Context) ([]corev1.Pod, error) {
	if t.workspace.ownsNamespace {
		return nil, nil
	}
	pods, err := kube.Read(ctx, "list the pods of namespace "+t.workspace.namespace, func() (*corev1.PodList, error) {
		return t.cluster.Client.CoreV1().Pods(t.workspace.namespace).List(ctx, metav1.ListOptions{LabelSelector: "!" + runLabel})
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return membership.OfPod(&pod) == membership.Finished }), nil
}

// nameserverToCopy finds the one that the test should ask in place of cluster DNS, and says whose it is. In the user's
// namespace that is a member's own, whatever it is. Otherwise it is the standalone, if members get to podptr only that way.
func (t *joinTest) nameserverToCopy(snapshot *clusterdns.Snapshot, usersPods []corev1.Pod) (whose, nameserver string) {
	standalone := snapshot.Standalone.Value()
	for _, pod := range usersPods {
		own := clusterdns.Nameserver(&pod.Spec)
		worthCopying := own != "" && (membership.OfPod(&pod) == membership.Member || standalone.Is(own))
		if worthCopying && (nameserver == "" || membership.PodHasEtcdPort(&pod)) {
			whose, nameserver = "pod "+pod.Namespace+"/"+pod.Name+" has", own
		}
	}
	if nameserver != "" || snapshot.Follow(clusterdns.Client{}).PodptrServer() != nil {
		return whose, nameserver
	}
	if all, listed := snapshot.Pods.Get(); listed && len(all.Clients) > 0 {
		return "pod " + all.Clients[0].String() + " has", standalone.Address()
	}
	for _, policy := range snapshot.DNSConfigPolicies.Value() {
		namespaces, listed := snapshot.NamespaceLabels.Get()
		if t.workspace.ownsNamespace || listed && policy.Selects(namespaces[t.workspace.namespace]) {
			return "the admission policy " + policy.Name + " gives", standalone.Address()
		}
	}
	return "", ""
}

// warnOfUncoveredMembers keeps a test that passes from vouching for members that do not take its route.
func (t *joinTest) warnOfUncoveredMembers(usersPods []corev1.Pod) {
	for _, pod := range usersPods {
		if t.route.PodptrServer() == nil || membership.OfPod(&pod) != membership.Member || !membership.PodHasEtcdPort(&pod) {
			continue
		}
		if coverage := health.CoverageOf(t.route.Advisor, &pod); coverage.State != health.Covered {
			t.warn(errors.New(remedy.NewProblem("", coverage.Fix, "the result does not hold for pod %s: %s", pod.Name, coverage.Why).String()))
		}
	}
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
