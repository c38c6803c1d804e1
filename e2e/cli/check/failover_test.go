package check

import (
	"context"
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// The peers are well, and so is a client, until the one member that the server certificate names stops.
// It also names its target in each way.
func TestClientFailover(t *testing.T) {
	t.Parallel()
	const namespace, secret = "failover", "etcd-server"
	issue := func(sans ...string) {
		data, err := cluster.CA.SecretData("etcd", sans...)
		rig.Check(t, err)
		apply(t, "Secret", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: secret}, Data: data})
	}
	rig.Check(t, cluster.CreateNamespace(t.Context(), namespace))
	issue("etcd-0.etcd.failover.svc.cluster.local")
	dns := startDNS(t, namespace, only(withOptions()))
	set, err := cluster.CreateEtcdSet(t.Context(), lab.EtcdOptions{Namespace: namespace, Nameserver: dns.addr, EditPod: func(pod *corev1.PodSpec) {
		reportEarly(pod)
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "server", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}})
		etcd := &pod.Containers[0]
		etcd.VolumeMounts = append(etcd.VolumeMounts, corev1.VolumeMount{Name: "server", MountPath: "/server"})
		etcd.Args = append(etcd.Args, "--cert-file=/server/tls.crt", "--key-file=/server/tls.key")
	}})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, set.Close()) })
	runFrom := func(ordinal int) {
		user.Kubectl(t, "patch", "statefulset/etcd", "--namespace="+namespace,
			fmt.Sprintf(`--patch={"spec":{"ordinals":{"start":%d},"replicas":%d}}`, ordinal, len(set.Members())-ordinal))
	}
	// stopFirst returns the error of a write by a client that was connected before.
	stopFirst := func(within time.Duration) error {
		client, err := set.Client(dns.addr)
		rig.Check(t, err)
		defer client.Close()
		rig.Check(t, put(t, client, timeout))
		runFrom(1)
		user.Kubectl(t, "wait", "pod/etcd-0", "--namespace="+namespace, "--for=delete", "--timeout=2m")
		rig.Check(t, set.AwaitReady(t.Context()))
		return put(t, client, within)
	}

	rig.Check(t, set.AwaitReady(t.Context()))
	r := check(t, namespace, "warning:member-not-covered", "statefulset/etcd")
	check(t, namespace, "error:member-not-covered", "--secret", secret)
	if all := run(t, "", "-n", namespace); all.Code != 0 || fmt.Sprint(all.Services) != "[{failover etcd ok}]" {
		t.Error("want the one Service to be ok")
	}
	if stopFirst(8*time.Second) == nil {
		t.Fatal("the client failed over to a member that the certificate does not name")
	}

	issue(r.words(t, remedy.Reissue)...)
	rig.Check(t, cluster.DeletePods(t.Context(), namespace, ""))
	runFrom(0)
	rig.Check(t, set.AwaitReady(t.Context()))
	check(t, namespace, "")
	rig.Check(t, stopFirst(timeout))
}

func put(t *testing.T, client *clientv3.Client, within time.Duration) error {
	t.Helper()
	return lab.Await(t.Context(), "a write", within, func(ctx context.Context) error {
		_, err := client.Put(ctx, "key", "value")
		return err
	})
}
