// Package nodes runs the kubectl plugin on a cluster of three nodes, with kubeadm's cluster DNS.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/version"
)

const (
	podptrImage = "registry.example.org/podptr:" + version.Tag
	// etcdImage is the test command's default. Nothing can be pulled here, so the lab's build of
	// etcd 3.6 takes the name.
	etcdImage = "gcr.io/etcd-development/etcd:v3.6.16"
)

var (
	cluster *lab.Cluster
	late    rig.Late
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Etcd: []lab.EtcdVersion{lab.Etcd34, lab.Etcd36}, Prepare: lab.ProvideStock})
	lab.Must(0, start(context.Background()))
	m.Run()
}

func start(ctx context.Context) (err error) {
	cluster, late, err = rig.StartLateCluster(ctx, lab.Options{
		Node: true, ExtraNodes: 2, KubeProxy: true,
		APIServerFlags: lab.AdmissionPolicyFlags,
	})
	if err != nil {
		return err
	}
	stock, err := cluster.StockImage(ctx)
	if err != nil {
		return err
	}
	own, err := cluster.CoreDNSImage(ctx)
	if err != nil {
		return err
	}
	etcd, err := cluster.EtcdImage(ctx, lab.Etcd36)
	if err != nil {
		return err
	}
	return errors.Join(cluster.TagImage(ctx, own, podptrImage), cluster.TagImage(ctx, etcd, etcdImage), cluster.ApplyKubeadmCoreDNS(ctx, stock))
}

// newNamespace makes a namespace that enforces the restricted pod security standard.
func newNamespace(t *testing.T, name string) string {
	t.Helper()
	rig.Check(t, cluster.CreateNamespace(t.Context(), name))
	user.Kubectl(t, "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
	return name
}

// addRule gives a node an nftables rule until the test ends.
func addRule(t *testing.T, node *lab.Node, hook, rule string) {
	t.Helper()
	_, err := node.Run(t.Context(), "nft", fmt.Sprintf("table ip e2e { chain c { %s; %s; }; }", hook, rule))
	rig.Check(t, err)
	t.Cleanup(func() {
		_, err := node.Run(context.WithoutCancel(t.Context()), "nft", "delete table ip e2e")
		rig.Check(t, err)
	})
}

// awaitDNSPods waits until cluster DNS is n ready pods, of one Deployment, and answers. It returns the pods.
func awaitDNSPods(t *testing.T, n int, deployment string) (pods []corev1.Pod) {
	t.Helper()
	rig.Check(t, cluster.AwaitRollout(t.Context(), "kube-system", "deployment/"+deployment))
	rig.Check(t, lab.Await(t.Context(), "cluster DNS to settle", 2*time.Minute, func(ctx context.Context) error {
		list, err := cluster.Client.CoreV1().Pods("kube-system").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		if pods = list.Items; len(pods) != n {
			return fmt.Errorf("it has %d pods, want %d", len(pods), n)
		}
		for _, pod := range pods {
			if !lab.IsReady(&pod) || pod.DeletionTimestamp != nil || pod.GenerateName != deployment+"-"+pod.Labels["pod-template-hash"]+"-" {
				return fmt.Errorf("pod %s is no ready pod of %s", pod.Name, deployment)
			}
		}
		return nil
	}))
	rig.Check(t, lab.AwaitSteadyDNS(t.Context()))
	return pods
}
