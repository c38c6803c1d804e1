package fleet

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
)

// A quorum is an etcd of three voting members in bare pods, which the test replaces as an operator would.
type quorum struct {
	etcdjoin.Layout
	members []string // oldest first
	made    int
	data    map[string]string
}

// startQuorum starts an etcd that needs no podptr to form: each member waits until cluster DNS has its name.
func startQuorum(t *testing.T, namespace string) *quorum {
	t.Helper()
	q := &quorum{Layout: etcdjoin.Layout{Namespace: namespace, Labels: map[string]string{"app": "etcd"}, Image: etcdImage}, data: map[string]string{}}
	q.Domain = q.ServiceDomain("cluster.local")
	tls, err := cluster.CA.SecretData("etcd", "*."+q.Domain)
	rig.Check(t, err, cluster.CreateNamespace(t.Context(), namespace))
	rig.Check(t, q.Create(t.Context(), cluster.Client, q.Service(), tls))
	for range 3 {
		q.enlist()
	}
	for _, name := range q.members {
		q.createPod(t, name, "new", q.awaitOwnAddress(name))
	}
	for _, name := range q.members {
		q.awaitData(t, name)
	}
	return q
}

// awaitOwnAddress is a tenant's own solution, which needs no podptr.
func (q *quorum) awaitOwnAddress(member string) func(*corev1.PodSpec) {
	return rig.AwaitOwnAddress(member + "." + q.Domain + ".")
}

// enlist names the next member.
func (q *quorum) enlist() string {
	q.made++
	name := fmt.Sprint("etcd-", q.made)
	q.members = append(q.members, name)
	return name
}

func (q *quorum) createPod(t *testing.T, name, state string, edit func(*corev1.PodSpec)) {
	t.Helper()
	spec := q.PodSpec(name, q.members, "--initial-cluster-state="+state, "--data-dir=/tmp/data", "--strict-reconfig-check=false",
		"--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://"+name+"."+q.Domain+":2379")
	spec.Hostname, spec.Subdomain, spec.RestartPolicy = name, q.ServiceName(), corev1.RestartPolicyNever
	declarePeerPort(&spec)
	edit(&spec)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "etcd", "member": name}}, Spec: spec}
	_, err := cluster.Client.CoreV1().Pods(q.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	rig.Check(t, err)
}

func declarePeerPort(pod *corev1.PodSpec) {
	pod.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 2380}}
}

func (q *quorum) client(t *testing.T, member string) *clientv3.Client {
	t.Helper()
	pod, err := cluster.AwaitPod(t.Context(), q.Namespace, member, lab.HasAddress)
	rig.Check(t, err)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{pod.Status.PodIP + ":2379"}, Logger: zap.NewNop()})
	rig.Check(t, err)
	t.Cleanup(func() { _ = client.Close() }) // reports only its own cancellation
	return client
}

// awaitData waits until a member is part of the quorum, and wants it to have every key. It must not have exited.
func (q *quorum) awaitData(t *testing.T, member string) {
	t.Helper()
	client := q.client(t, member)
	var keys *clientv3.GetResponse
	await(t, member+" to serve", func() error {
		pod, err := cluster.Client.CoreV1().Pods(q.Namespace).Get(t.Context(), member, metav1.GetOptions{})
		if rig.Check(t, err); pod.Status.Phase == corev1.PodFailed {
			log, err := cluster.PodLog(t.Context(), q.Namespace, member)
			t.Fatalf("%s has exited (%v):\n%s", member, err, log)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		keys, err = client.Get(ctx, "", clientv3.WithPrefix())
		return err
	})
	if len(keys.Kvs) != len(q.data) {
		t.Fatalf("%s has the keys %v, want %v", member, keys.Kvs, q.data)
	}
	for _, kv := range keys.Kvs {
		if want := q.data[string(kv.Key)]; string(kv.Value) != want {
			t.Fatalf("%s has %s=%s, want %s", member, kv.Key, kv.Value, want)
		}
	}
}

// replaceOldest writes a key, and then replaces a member with one that must join on its first start.
// edit gets the new member's name, and returns the change to its pod.
func (q *quorum) replaceOldest(t *testing.T, edit func(member string) func(*corev1.PodSpec)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	old, staying := q.members[0], q.members[1]
	client := q.client(t, staying)
	q.data[old] = "was a member"
	_, putErr := client.Put(ctx, old, q.data[old])
	list, err := client.MemberList(ctx)
	rig.Check(t, putErr, err)
	for _, member := range list.Members {
		if member.Name == old {
			q.moveLeaderFrom(t, old, member.ID, staying)
			_, err = client.MemberRemove(ctx, member.ID)
			rig.Check(t, err, cluster.DeletePods(ctx, q.Namespace, "member="+old))
		}
	}
	q.members = slices.Delete(q.members, 0, 1)

	name := q.enlist()
	_, err = client.MemberAdd(ctx, []string{"https://" + name + "." + q.Domain + ":2380"})
	rig.Check(t, err)
	q.createPod(t, name, "existing", edit(name))
	q.awaitData(t, name)
}

// moveLeaderFrom spares the others an election, during which they would drop the next request.
func (q *quorum) moveLeaderFrom(t *testing.T, leaving string, id uint64, staying string) {
	t.Helper()
	client := q.client(t, staying)
	status, err := client.Status(t.Context(), client.Endpoints()[0])
	if rig.Check(t, err); status.Leader == id {
		_, err = q.client(t, leaving).MoveLeader(t.Context(), status.Header.MemberId)
		rig.Check(t, err)
	}
}
