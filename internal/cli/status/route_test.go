package status

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/testing/fakecluster"
	"github.com/podptr/podptr/internal/testing/fixture"
)

func TestTheRouteToAStandalone(t *testing.T) {
	forward := func(key, zone, to string) func(*world) {
		return func(w *world) {
			if w.SetCustom(key, zone+" {\nforward . "+to+"\n}\n"); to == fakecluster.StandaloneIP {
				w.Forwarded = []string{zone}
			}
		}
	}
	all := func(steps ...func(*world)) func(*world) {
		return func(w *world) {
			for _, step := range steps {
				step(w)
			}
		}
	}
	right := forward("podptr.server", "10.244.0.0/16", fakecluster.StandaloneIP)
	named := func(w *world) { w.AddPod("etcd-0", []string{"10.244.1.2"}, fakecluster.StandaloneIP) }
	const (
		patch  = `patch configmap coredns-custom --type=merge --field-manager=podptr -p '{"data":{"podptr.server":"`
		direct = "    dnsPolicy: None\n    dnsConfig:\n      nameservers: [\"" + fakecluster.StandaloneIP
		policy = `{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"namespace": "podptr", "name": "deny"}, "spec": {"policyTypes": ["Ingress"]}}`
	)
	etcd := func(nameservers ...string) func(*world) {
		return func(w *world) {
			pod := fixture.Member("db", "etcd", "member", "10.244.1.9")
			if pod.Spec.Containers = []corev1.Container{{}}; nameservers != nil {
				pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSClusterFirst, &corev1.PodDNSConfig{Nameservers: nameservers}
			}
			w.OK(errors.Join(w.API.Tracker().Add(pod), w.API.Tracker().Add(fixture.With(fixture.Headless("db", "etcd"), fixture.ForEtcd))))
		}
	}
	dropPolicy := func(w *world) {
		w.OK(w.API.NetworkingV1().NetworkPolicies("podptr").Delete(w.Context(), "podptr", metav1.DeleteOptions{}))
	}
	for name, tc := range map[string]struct {
		arrange     func(*world)
		codes, says string
	}{
		"forwarded":                          {right, "", "Options: the defaults\nCluster DNS forwards the pods' reverse zones to podptr"},
		"a narrower zone":                    {forward("own.server", "10.244.0.0/24", fakecluster.StandaloneIP), "", ""},
		"direct":                             {named, "", "in their dnsConfig.\n<nil>"},
		"no route":                           {all(), "no-route", "Replace NAMESPACE with theirs."},
		"no route for one etcd":              {etcd(), "no-route", "searches: [db.svc.cluster.local, "},
		"not loaded yet":                     {all(right, func(w *world) { w.Forwarded = nil }), "no-route", "only 0 of its 3 replicas"},
		"wrong address":                      {forward("podptr.server", "10.244.0.0/16", "192.0.2.53"), "zone-elsewhere", patch + "10.244.0.0/16:53 {"},
		"the user's own forward":             {forward("own.server", "10.244.0.0/16", "192.0.2.53"), "zone-elsewhere", direct},
		"the user's own forward, and direct": {all(named, forward("own.server", "10.0.0.0/8", "192.0.2.53")), "", ""},
		"wrong address, and direct":          {all(named, forward("podptr.server", "10.244.0.0/16", "192.0.2.53")), "zone-elsewhere", ""},
		"another range":                      {forward("podptr.server", "10.42.0.0/16", fakecluster.StandaloneIP), "range-missing", patch + "10.42.0.0/16:53 10.244.0.0/16:53 {"},
		"a family is missing": {
			all(right, func(w *world) { w.AddPod("web", []string{"10.244.1.3", "fd00:10:244:1::3"}) }), "range-missing", "10.244.0.0/16:53 fd00:10:244::/48:53 {",
		},
		"a member has died in a new range": {all(right, func(w *world) {
			w.OK(w.API.Tracker().Add(fixture.With(fixture.Pod("db", "dead", "10.245.0.2"), func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed })))
		}), "range-missing", "10.245.0.0/16"},
		"a loop":                         {all(right, func(w *world) { w.NodesAskClusterDNS = true }), "loop", "goes round in a loop"},
		"no loop on the direct route":    {all(named, func(w *world) { w.NodesAskClusterDNS = true }), "", ""},
		"listed, but never asked":        {etcd(fakecluster.StandaloneIP), "not-asked", direct},
		"another etcd":                   {all(named, etcd()), "", "Warning: the lookups of pods of the etcd Service db/etcd do not reach podptr"},
		"default deny":                   {all(named, func(w *world) { w.Add(policy) }), "", ""},
		"default deny alone":             {all(named, dropPolicy, func(w *world) { w.Add(policy) }), "blocked", "The NetworkPolicy deny in namespace podptr"},
		"no port-forward in kube-system": {func(w *world) { w.NoPortForwardIn = "kube-system" }, "no-route", direct},
		"it does not pass queries on":    {all(named, func(w *world) { w.EditCorefile("podptr", "10.96.0.10", "192.0.2.1") }), "", "does not pass queries on to cluster DNS at 10.96.0.10"},
		"it still falls back": {
			all(named, func(w *world) { w.EditCorefile("podptr", "10.96.0.10", "10.96.0.10 /etc/resolv.conf") }), "", "Warning: the standalone falls back from 10.96.0.10 to /etc/resolv.conf",
		},
		"forwarded by a file that the Corefile does not show": {func(w *world) { w.Forwarded = []string{"10.244.0.0/16"} }, "", "Cluster DNS forwards"},
		"scaled to 0":             {all(right, func(w *world) { w.Scale("podptr", 0) }), "no-dns unfinished", "kubectl podptr install --standalone\n"},
		"cluster DNS has no pods": {all(named, func(w *world) { w.Scale("coredns", 0) }), "no-dns wrong-answer", "do not seem to reach cluster DNS through its upstream, 10.96.0.10"},
		"there is no cluster DNS": {func(w *world) { w.Delete("services/kube-dns") }, "no-route", direct},
		"cluster DNS is down":     {all(named, func(w *world) { w.SetImage("coredns", fakecluster.CrashingImage) }), "no-dns pod-crashes", "kube-system/kube-dns"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *world) {
				w.LikeAKS()
				w.OK(install.Standalone(ctx, w.Env, install.Options{Image: fakecluster.FirstImage, Forward: true}))
				tc.arrange(w)
				w.Again()
				wantReport(ctx, w, tc.codes, tc.says)
			})
		})
	}
}
