package check

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/lab"
)

func TestPeerCertificate(t *testing.T) {
	setCorefile(t, withPodptr)
	for _, tt := range []struct {
		options       lab.EtcdOptions
		symptom, want string
	}{
		{shortWildcard("short-wildcard"), refusal, "error:short-wildcard"},
		{lab.EtcdOptions{Namespace: "common-name", SANs: []string{}}, "tls: bad certificate", "error:no-sans"},
		{lab.EtcdOptions{Namespace: "first-only", SANs: []string{"etcd-0.etcd.first-only.svc.cluster.local"}}, refusal, "error:member-not-covered"},
	} {
		namespace := tt.options.Namespace
		t.Run(namespace, func(t *testing.T) {
			t.Parallel()
			set := brokenSet(t, tt.options, tt.symptom)
			r := check(t, namespace, "", tt.want)

			issue(t, namespace, lab.EtcdSecret, r.paste(0)...)
			restartPods(t, namespace)
			mustWork(t, set)
			check(t, namespace, "", "")
		})
	}
}

// The peers are well, and so is a client, until the one member that the server certificate names stops.
func TestClientFailover(t *testing.T) {
	const namespace, secret = "failover", "etcd-server"
	setCorefile(t, withPodptr)
	must(t, cluster.CreateNamespace(t.Context(), namespace))
	issue(t, namespace, secret, "etcd-0.etcd.failover.svc.cluster.local")
	set := createSet(t, lab.EtcdOptions{Namespace: namespace, EditPod: func(pod *corev1.PodSpec) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "server", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}})
		etcd := &pod.Containers[0]
		etcd.VolumeMounts = append(etcd.VolumeMounts, corev1.VolumeMount{Name: "server", MountPath: "/server"})
		etcd.Args = append(etcd.Args, "--cert-file=/server/tls.crt", "--key-file=/server/tls.key")
	}})
	runFrom := func(ordinal int) {
		kubectl(t, "patch", "statefulset/etcd", "--namespace="+namespace,
			fmt.Sprintf(`--patch={"spec":{"ordinals":{"start":%d},"replicas":%d}}`, ordinal, len(set.Members())-ordinal))
	}
	stopFirst := func() {
		runFrom(1)
		kubectl(t, "wait", "pod/etcd-0", "--namespace="+namespace, "--for=delete", "--timeout=2m")
		must(t, set.AwaitReady(t.Context()))
	}
	mustWork(t, set)
	r := check(t, namespace, "", "warning:member-not-covered")
	check(t, namespace, "", "error:member-not-covered", "--secret", secret)
	stopFirst()
	if err := write(t, set, 8*time.Second); err == nil {
		t.Fatal("the client failed over to a member that the certificate does not name")
	}

	issue(t, namespace, secret, r.paste(0)...)
	restartPods(t, namespace)
	runFrom(0)
	mustWork(t, set)
	check(t, namespace, "", "")
	client, err := set.Client(lab.KubeDNSIP)
	must(t, err)
	defer client.Close()
	must(t, put(t, client, time.Minute))
	stopFirst()
	must(t, put(t, client, time.Minute))
}
