package install

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// stock is cluster DNS as every test may find it.
var stock struct {
	deployment *appsv1.Deployment
	configMap  *corev1.ConfigMap
}

func rememberStock(ctx context.Context, c *lab.Cluster) (err error) {
	if stock.deployment, err = c.Client.AppsV1().Deployments("kube-system").Get(ctx, "coredns", metav1.GetOptions{}); err != nil {
		return err
	}
	// kubeadm probes every 10 s, which each rollout would have to wait for.
	stock.deployment.Spec.Template.Spec.Containers[0].ReadinessProbe.PeriodSeconds = 1
	stock.configMap, err = c.Client.CoreV1().ConfigMaps("kube-system").Get(ctx, "coredns", metav1.GetOptions{})
	return err
}

// fromStock gives a test the original CoreDNS, whatever the last one has left.
func fromStock(t *testing.T) {
	t.Helper()
	reset(t, *stock.deployment.Spec.Replicas)
	awaitDNS(t)
}

// fromRelease gives a test the installation that an earlier commit made.
func fromRelease(t *testing.T, commit string) {
	t.Helper()
	startRelease(t, commit, strings.NewReplacer())
	awaitDNS(t)
}

// startRelease is like fromRelease, but edits the manifests and does not wait.
func startRelease(t *testing.T, commit string, edit *strings.Replacer) {
	t.Helper()
	reset(t, 0)
	testdata := filepath.Join(lab.Root(), "e2e", "cli", "install", "testdata")
	manifests, err := os.ReadFile(filepath.Join(testdata, "installed-"+commit+".yaml"))
	rig.Check(t, err)
	rig.Check(t, cluster.Apply(t.Context(), edit.Replace(string(manifests))))
	if commit != "e4b64cc" { // which left no annotations there
		user.Kubectl(t, inSystem, "patch", "deployment/coredns", "--patch-file="+filepath.Join(testdata, "stock-"+commit+".json"))
	}
}

// reset uses none of the commands under test.
func reset(t *testing.T, replicas int32) {
	t.Helper()
	user.Kubectl(t, inSystem, "delete", "deployments,replicasets,configmaps", "--selector=podptr.github.io/role")
	setCorefile(t, "coredns", stock.configMap.Data["Corefile"])
	deployments := cluster.Client.AppsV1().Deployments("kube-system")
	rig.Check(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		d, err := deployments.Get(t.Context(), "coredns", metav1.GetOptions{})
		if err != nil {
			return err
		}
		d.Labels, d.Annotations, d.Spec = stock.deployment.Labels, nil, stock.deployment.Spec
		d.Spec.Replicas = &replicas
		_, err = deployments.Update(t.Context(), d, metav1.UpdateOptions{})
		return err
	}))
	deleteDNSPods(t)
}

// deleteDNSPods spares them the lameduck, and does not wait.
func deleteDNSPods(t *testing.T) {
	t.Helper()
	rig.Check(t, cluster.Client.CoreV1().Pods("kube-system").DeleteCollection(t.Context(), *metav1.NewDeleteOptions(1), metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"}))
}

// awaitDNS waits until kube-proxy, too, has caught up with the pods.
func awaitDNS(t *testing.T) {
	t.Helper()
	settle(t)
	rig.Check(t, lab.AwaitSteadyDNS(t.Context()))
}

// settle waits until kube-system has just the pods that its Deployments want, all ready.
func settle(t *testing.T) {
	t.Helper()
	rig.Check(t, lab.Await(t.Context(), "cluster DNS to settle", 2*time.Minute, func(ctx context.Context) error {
		deployments, err := cluster.Client.AppsV1().Deployments("kube-system").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		pods, err := cluster.Client.CoreV1().Pods("kube-system").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var want, ready int
		for _, d := range deployments.Items {
			want += int(*d.Spec.Replicas)
		}
		for _, pod := range pods.Items { // a Deployment's status may be from before a deletion
			if pod.DeletionTimestamp == nil && lab.IsReady(&pod) {
				ready++
			}
		}
		if len(pods.Items) != want || ready != want {
			return fmt.Errorf("%d pods, %d ready, %d wanted", len(pods.Items), ready, want)
		}
		return nil
	}))
}

// snapshot returns the labels, annotations and content of kube-system's Deployments and ConfigMaps.
func snapshot(t *testing.T) map[string]string {
	t.Helper()
	objects := map[string]string{}
	add := func(kind string, meta metav1.ObjectMeta, content any) {
		delete(meta.Annotations, "deployment.kubernetes.io/revision")
		text, err := json.MarshalIndent([]any{metav1.ObjectMeta{Labels: meta.Labels, Annotations: meta.Annotations}, content}, "", " ")
		rig.Check(t, err)
		objects[kind+"/"+meta.Name] = string(text)
	}
	deployments, err := cluster.Client.AppsV1().Deployments("kube-system").List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	for _, d := range deployments.Items {
		add("deployment", d.ObjectMeta, d.Spec)
	}
	configMaps, err := cluster.Client.CoreV1().ConfigMaps("kube-system").List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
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
	user.Podptr(t, args...).WantFailure(cause)
	wantSnapshot(t, before)
}

// wantServing checks that the pods of cluster DNS are n, and all of the image.
func wantServing(t *testing.T, n int, image string) {
	t.Helper()
	settle(t)
	got := user.Kubectl(t, inSystem, "get", "pods", "--selector=k8s-app=kube-dns", `--output=jsonpath={range .items[*]}{.spec.containers[0].image}{"\n"}{end}`)
	if got != strings.Repeat(image+"\n", n) {
		t.Fatalf("cluster DNS runs:\n%swant %d of %s", got, n, image)
	}
}

func corefile(t *testing.T, configMap string) string {
	t.Helper()
	return user.Kubectl(t, inSystem, "get", "configmap", configMap, "--output=jsonpath={.data.Corefile}")
}

func setCorefile(t *testing.T, configMap, text string) {
	t.Helper()
	patch, err := json.Marshal(map[string]map[string]string{"data": {"Corefile": text}})
	rig.Check(t, err)
	user.Kubectl(t, inSystem, "patch", "configmap", configMap, "--type=merge", "--patch="+string(patch))
}
