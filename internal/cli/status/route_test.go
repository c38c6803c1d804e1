package status

import (
	"context"
	"testing"

	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func TestTheRouteToAStandalone(t *testing.T) {
	forward := func(key, zone, to string) func(*world) {
		return func(w *world) { w.SetCustom(key, zone+" {\nforward . "+to+"\n}\n") }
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
	const command = "create configmap coredns-custom --dry-run=client -o yaml --from-literal='podptr.server=10.244.0.0/16:53 {"
	for name, tc := range map[string]struct {
		arrange     func(*world)
		codes, says string
	}{
		"forwarded":       {right, "", "Options: the defaults\nCluster DNS forwards the pods' reverse zones to podptr"},
		"a narrower zone": {forward("own.server", "10.244.0.0/24", fakecluster.StandaloneIP), "", ""},
		"direct":          {named, "", "in their dnsConfig"},
		"no route":        {all(), "no-route", command},
		"not loaded yet":  {all(right, func(w *world) { w.NotReloaded = true }), "no-route", "only 0 of its 3 replicas"},
		"wrong address":   {forward("podptr.server", "10.244.0.0/16", "192.0.2.53"), "zone-elsewhere", command},
		"wrong address in the user's own key": {
			forward("own.server", "10.244.0.0/16", "192.0.2.53"), "zone-elsewhere", "in ConfigMap coredns-custom:own.server:\n    forward . " + fakecluster.StandaloneIP + "\n",
		},
		"wrong address, and direct": {all(named, forward("podptr.server", "10.244.0.0/16", "192.0.2.53")), "zone-elsewhere", ""},
		"wrong range":               {forward("podptr.server", "10.42.0.0/16", fakecluster.StandaloneIP), "range-missing", command},
		"a family is missing": {
			all(right, func(w *world) { w.AddPod("web", []string{"10.244.1.3", "fd00:10:244:1::3"}) }), "range-missing", "10.244.0.0/16:53 fd00:10:244::/48:53 {",
		},
		"scaled to 0":             {all(right, func(w *world) { w.Scale("podptr", 0) }), "no-dns unfinished", "kubectl -n podptr scale deployment/podptr --replicas=2"},
		"cluster DNS has no pods": {all(named, func(w *world) { w.Scale("coredns", 0) }), "", "podptr-0"},
		"there is no cluster DNS": {func(w *world) { w.Delete("services/kube-dns") }, "no-route", `nameservers: ["` + fakecluster.StandaloneIP},
		"cluster DNS is down":     {all(named, func(w *world) { w.SetImage("coredns", fakecluster.CrashingImage) }), "no-dns pod-crashes", "kube-system/kube-dns"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *world) {
				w.LikeAKS()
				w.OK(install.Standalone(ctx, w.Cluster, install.Options{Image: fakecluster.FirstImage}))
				tc.arrange(w)
				w.Again()
				wantReport(ctx, w, tc.codes, tc.says)
			})
		})
	}
}
