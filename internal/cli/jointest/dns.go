package jointest

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// chooseRoute decides which server the test's pods ask, and says so. That is the one from --dns, or else
// cluster DNS; but where the only way to podptr is through dnsConfig and pods take it, the test does too.
func (t *joinTest) chooseRoute(ctx context.Context) error {
	dns := clusterdns.Describe(ctx, t.cluster, "", "")
	t.nameserver = t.options.dns
	t.route = advice.Follow(ctx, dns, t.nameserver, netip.Addr{})
	if pods := t.route.Pods; t.nameserver == "" && pods != nil {
		if i := slices.IndexFunc(pods.Clients, func(pod types.NamespacedName) bool {
			return t.workspace.ownsNamespace || pod.Namespace == t.workspace.namespace
		}); i >= 0 {
			t.nameserver = dns.Standalone.Address()
			t.route = advice.Follow(ctx, dns, t.nameserver, netip.Addr{})
			t.logf("Giving the test's pods the dnsConfig that pod %s has.", pods.Clients[i])
		}
	}
	t.logf("%s", t.route)
	if t.domain = cmp.Or(t.options.clusterDomain, dns.Domain()); t.domain == "" {
		t.domain = clusterdns.DefaultDomain
		t.logf("Taking the cluster domain to be %s, since no Corefile can be read.", t.domain)
	}
	if t.report.Route = t.route.Kind; t.route.Kind != advice.Unknown {
		t.report.Podptr = new(t.route.PodptrServer() != nil)
	}

	// The test's members would be refused however well podptr works for others.
	layout := t.workspace.layout()
	if options, known := t.route.Options(); known && !options.Admits(layout.Namespace, layout.ServiceName()) {
		return fmt.Errorf("%s; name one that podptr serves with -n", t.route.Problems(layout.Namespace, layout.ServiceName())[0].Cause)
	}
	return nil
}

// useNameserver has a pod ask the server that was chosen in place of cluster DNS, if there is one.
func (t *joinTest) useNameserver(spec *corev1.PodSpec) {
	if t.nameserver != "" {
		spec.DNSPolicy, spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{
			Nameservers: []string{t.nameserver},
			Searches:    advice.SearchPath(t.workspace.namespace, t.domain),
			Options:     []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}},
		}
	}
}
