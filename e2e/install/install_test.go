package install

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/internal/version"
)

// snapshot returns the labels, annotations and content of kube-system's Deployments and ConfigMaps.
func snapshot(t *testing.T) map[string]string {
	t.Helper()
	objects := map[string]string{}
	add := func(kind string, meta metav1.ObjectMeta, content any) {
		delete(meta.Annotations, "deployment.kubernetes.io/revision")
		text, err := json.MarshalIndent([]any{meta.Labels, meta.Annotations, content}, "", " ")
		check(t, err)
		objects[kind+"/"+meta.Name] = string(text)
	}
	deployments, err := cluster.Client.AppsV1().Deployments("kube-system").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for _, d := range deployments.Items {
		add("deployment", d.ObjectMeta, d.Spec)
	}
	configMaps, err := cluster.Client.CoreV1().ConfigMaps("kube-system").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for _, cm := range configMaps.Items {
		add("configmap", cm.ObjectMeta, cm.Data)
	}
	return objects
}

func wantSnapshot(t *testing.T, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, snapshot(t)); diff != "" {
		t.Fatalf("the cluster changed (-before +after):\n%s", diff)
	}
}

func failsWithoutTrace(t *testing.T, cause string, args ...string) {
	t.Helper()
	before := snapshot(t)
	fails(t, cause, args...)
	wantSnapshot(t, before)
}

// wantServing checks that the pods of cluster DNS are n, and all of the image.
func wantServing(t *testing.T, n int, image string) {
	t.Helper()
	settle(t)
	got := kubectl(t, "get", "pods", "--selector=k8s-app=kube-dns", `--output=jsonpath={range .items[*]}{.spec.containers[0].image}{"\n"}{end}`)
	if got != strings.Repeat(image+"\n", n) {
		t.Fatalf("cluster DNS runs:\n%swant %d of %s", got, n, image)
	}
}

func corefile(t *testing.T, configMap string) string {
	t.Helper()
	return kubectl(t, "get", "configmap", configMap, "--output=jsonpath={.data.Corefile}")
}

func setCorefile(t *testing.T, configMap, text string) {
	t.Helper()
	patch, err := json.Marshal(map[string]map[string]string{"data": {"Corefile": text}})
	check(t, err)
	kubectl(t, "patch", "configmap", configMap, "--type=merge", "--patch="+string(patch))
}

func TestReplaceClusterDNS(t *testing.T) {
	original, stockCorefile := snapshot(t), corefile(t, "coredns")

	phase(t, "nothing changes before install", func(t *testing.T) {
		fails(t, "you lack permission", "install", "--image", image, "--kubeconfig", lab.LimitedKubeconfig)
		fails(t, "nothing was installed", "status")
		succeeds(t, "uninstall")
		check(t, cluster.Apply(t.Context(), succeeds(t, "install", "--image", image, "--dry-run"), "--dry-run=server", "--validate=strict"))
		wantSnapshot(t, original)
	})
	phase(t, "missing image", func(t *testing.T) {
		failsWithoutTrace(t, "cannot get the image "+missingImage, "install", "--image", missingImage)
	})
	phase(t, "Ctrl-C", func(t *testing.T) {
		out, err := podptr(t, interruption{"Scaling Deployment coredns", os.Interrupt}, "install", "--image", image)
		if err == nil || !strings.Contains(out, "interrupt") {
			t.Fatalf("got %v, want a failure that names the interrupt", err)
		}
		wantSnapshot(t, original)
	})
	phase(t, "install", func(t *testing.T) {
		succeeds(t, "install", "--image", image)
		wantServing(t, 2, image)
		if got := snapshot(t)["configmap/coredns"]; got != original["configmap/coredns"] {
			t.Errorf("the stock ConfigMap became %s", got)
		}
		if out := succeeds(t, "status"); strings.Count(out, version.Tag+"   synced") != 2 {
			t.Error("status does not show two synced replicas")
		}
	})
	phase(t, "etcd join", func(t *testing.T) { check(t, join(t, lab.EtcdOptions{Namespace: "installed"})) })
	phase(t, "etcd example", applyExample)
	phase(t, "kubeadm addon", func(t *testing.T) {
		out, err := lab.Run(t.Context(), "kubeadm", "init", "phase", "addon", "coredns", "--kubeconfig="+lab.AdminKubeconfig,
			"--image-repository=lab.invalid", "--kubernetes-version="+string(lab.Kubernetes134), "--service-cidr="+lab.ServiceCIDRv4)
		check(t, err)
		t.Log(out)
		wantServing(t, 2, image)
		succeeds(t, "status")
	})
	phase(t, "second install", func(t *testing.T) {
		const options, stub = "podptr {\n        ttl 7\n    }", "corp.example.org:53 {\n    forward . " + lab.UpstreamIP + "\n}\n"
		setCorefile(t, "coredns-podptr", strings.Replace(corefile(t, "coredns-podptr"), "podptr", options, 1))
		setCorefile(t, "coredns", stockCorefile+stub)
		fails(t, "+corp.example.org:53 {", "status")

		succeeds(t, "install", "--image", nextImage)
		wantServing(t, 2, nextImage)
		if got := corefile(t, "coredns-podptr"); !strings.Contains(got, options) || !strings.HasSuffix(got, stub) {
			t.Errorf("the Corefile lacks the options or the stub domain:\n%s", got)
		}
		succeeds(t, "status")
		setCorefile(t, "coredns", stockCorefile)
	})
	phase(t, "failed upgrades", func(t *testing.T) {
		failsWithoutTrace(t, "cannot get the image "+missingImage, "install", "--image", missingImage)
		failsWithoutTrace(t, "Unknown directive 'podptr'", "install", "--image", stockImage)
		// This Corefile starts, so serving pods would reload it, but it breaks the cluster domain.
		setCorefile(t, "coredns", strings.Replace(stockCorefile, "errors", "template ANY ANY cluster.local {\n rcode NXDOMAIN\n}", 1))
		failsWithoutTrace(t, "timed out after 10s", "install", "--image", image, "--timeout=10s")
		setCorefile(t, "coredns", stockCorefile)
	})
	phase(t, "uninstall", func(t *testing.T) {
		succeeds(t, "uninstall")
		wantServing(t, 2, stockImage)
		for object := range snapshot(t) {
			if original[object] == "" {
				t.Errorf("%s is left", object)
			}
		}
	})
}

func TestOneReplica(t *testing.T) {
	kubectl(t, "scale", "deployment/coredns", "--replicas=1")
	settle(t)
	original := snapshot(t)

	phase(t, "missing image", func(t *testing.T) {
		failsWithoutTrace(t, "cannot get the image "+missingImage, "install", "--image", missingImage)
	})
	phase(t, "killed install", func(t *testing.T) {
		if _, err := podptr(t, interruption{"Waiting for the pods", os.Kill}, "install", "--image", image); err == nil {
			t.Fatal("it finished before it was killed")
		}
		fails(t, "unfinished", "status")
		succeeds(t, "install", "--image", nextImage)
		wantServing(t, 1, nextImage)
	})
	phase(t, "Corefile without reverse zones or metrics", func(t *testing.T) {
		stockCorefile := corefile(t, "coredns")
		setCorefile(t, "coredns", strings.NewReplacer(
			"fallthrough in-addr.arpa ip6.arpa", "", " in-addr.arpa ip6.arpa", "", "prometheus :9153", "", "\n", "\r\n").Replace(stockCorefile))
		if out := succeeds(t, "install", "--image", nextImage); !strings.Contains(out, "lacked the pods' reverse zone") {
			t.Error("install does not say that it added the zone")
		}
		wantServing(t, 1, nextImage)
		names, err := lab.Resolver(lab.KubeDNSIP).LookupAddr(t.Context(), lab.KubeDNSIP)
		if err != nil || !slices.Equal(names, []string{"kube-dns.kube-system.svc.cluster.local."}) {
			t.Errorf("the Service's PTRs are %q, with error %v", names, err)
		}
		fails(t, "connection refused", "status")
		setCorefile(t, "coredns", stockCorefile)
	})
	phase(t, "uninstall", func(t *testing.T) {
		succeeds(t, "uninstall")
		wantSnapshot(t, original)
	})
	kubectl(t, "scale", "deployment/coredns", "--replicas=2")
	settle(t)
}

// install fetches one page of pods, and relies on the API server to count the rest.
func TestMemoryCheckCountsAllPods(t *testing.T) {
	check(t, cluster.CreateNamespace(t.Context(), "crowd"))
	for i := range 600 {
		_, err := cluster.Client.CoreV1().Pods("crowd").Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i)},
			Spec:       corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "c", Image: lab.BusyboxImage}}},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	pods := strings.Count(kubectl(t, "get", "pods", "--all-namespaces", "--output=name"), "\n")
	kubectl(t, "rollout", "pause", "deployment/coredns")
	kubectl(t, "set", "resources", "deployment/coredns", "--requests=memory=20Mi", "--limits=memory=20Mi")
	failsWithoutTrace(t, fmt.Sprintf("with %d pods", pods), "install", "--image", image)

	kubectl(t, "set", "resources", "deployment/coredns", "--requests=memory=70Mi", "--limits=memory=170Mi")
	kubectl(t, "rollout", "resume", "deployment/coredns")
}
