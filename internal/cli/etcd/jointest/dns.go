package jointest

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/membership"
)

// chooseRoute decides which server the test's pods ask, and says so.
func (t *joinTest) chooseRoute(ctx context.Context) error {
	dns := clusterdns.Describe(ctx, t.cluster, clusterdns.Where{})
	follow := func() remedy.Route {
		dns.ReadRoute(ctx, t.nameserver, dns.SomePodAddress())
		return remedy.For(dns).Follow(t.nameserver, dns.SomePodAddress())
	}
	t.nameserver = t.options.dns
	if t.route = follow(); t.nameserver == "" {
		if pod, nameserver := t.podToCopy(ctx, dns); nameserver != "" {
			t.nameserver = nameserver
			t.route = follow()
			t.logf("Giving the test's pods the dnsConfig that pod %s has.", pod)
		}
	}
	t.logf("%s", t.route)
	if t.domain = cmp.Or(t.options.clusterDomain, dns.Domain()); t.domain == "" {
		t.domain = clusterdns.DefaultDomain
		t.logf("Taking the cluster domain to be %s, since no Corefile can be read.", t.domain)
	}
	if t.report.Route = t.route.Kind; t.route.Kind != remedy.Unknown {
		t.report.Podptr = new(t.route.PodptrServer() != nil)
	}

	// The test's members would be refused however well podptr works for others.
	layout := t.workspace.layout()
	if options, known := t.route.Options(); known && !options.Admits(layout.Namespace, layout.ServiceName()) {
		return fmt.Errorf("%s; name one that podptr serves with -n", t.route.Problems(layout.Namespace, layout.ServiceName())[0].Cause)
	}
	return nil
}

// podToCopy finds a pod whose nameserver the test should ask in place of cluster DNS. In the user's namespace that is
// a member with its own, whatever it is. Elsewhere it is a client of the standalone, if only that way leads to podptr.
func (t *joinTest) podToCopy(ctx context.Context, dns *clusterdns.Describer) (name, nameserver string) {
	if t.workspace.ownsNamespace {
		if t.route.PodptrServer() == nil && dns.Standalone != nil && dns.ListPods(ctx) == nil && len(dns.Pods.Clients) > 0 {
			return dns.Pods.Clients[0].String(), dns.Standalone.Address()
		}
		return "", ""
	}
	pods, err := t.cluster.Client.CoreV1().Pods(t.workspace.namespace).List(ctx, metav1.ListOptions{LabelSelector: "!" + runLabel})
	if err != nil { // checkPermissions has passed, so the next request will say why
		return "", ""
	}
	for _, pod := range pods.Items {
		own, reason := clusterdns.Nameserver(&pod.Spec), membership.OfPod(&pod)
		if own != "" && (reason == membership.Member || reason != membership.Finished && dns.Standalone.Is(own)) && (name == "" || membership.PodHasEtcdPort(&pod)) {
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
