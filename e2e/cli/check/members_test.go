package check

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// This file has what tests do to single members of a pair, and to its member list.

// startMember runs one member, in place of any pod of that name.
func (p *pair) startMember(name string) {
	p.t.Helper()
	pod := p.pod.DeepCopy()
	pod.Name, pod.Labels["member"] = name, name
	if pod.Spec.Subdomain != "" {
		pod.Spec.Hostname = name
	}
	if p.editMember != nil {
		p.editMember(pod)
	}
	rig.Check(p.t, cluster.DeletePods(p.t.Context(), p.namespace, "member="+name))
	_, err := cluster.Client.CoreV1().Pods(p.namespace).Create(p.t.Context(), pod, metav1.CreateOptions{})
	rig.Check(p.t, err)
}

// startOnly is start, for some of the members.
func (p *pair) startOnly(names ...string) {
	p.t.Helper()
	p.prepare()
	for _, name := range names {
		p.startMember(name)
	}
}

// createStatefulSet has one make the members, after prepare.
func (p *pair) createStatefulSet(serviceName string, policy appsv1.PodManagementPolicyType) {
	p.t.Helper()
	_, err := cluster.Client.AppsV1().StatefulSets(p.namespace).Create(p.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "etcd"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(2)), ServiceName: serviceName, PodManagementPolicy: policy, Selector: &metav1.LabelSelector{MatchLabels: p.pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: p.pod.Labels}, Spec: p.pod.Spec},
		},
	}, metav1.CreateOptions{})
	rig.Check(p.t, err)
	p.t.Cleanup(func() {
		rig.Check(p.t, cluster.Client.AppsV1().StatefulSets(p.namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
}

func (p *pair) awaitLeader() {
	p.t.Helper()
	rig.Check(p.t, lab.Await(p.t.Context(), "a leader", timeout, p.hasLeader))
}

// awaitCrash waits until the kubelet has reported a member's exit.
func (p *pair) awaitCrash(name string) {
	p.t.Helper()
	_, err := cluster.AwaitPod(p.t.Context(), p.namespace, name, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.LastTerminationState.Terminated != nil })
	})
	rig.Check(p.t, err)
}

// serveClients lets the test reach the members' client ports.
func (p *pair) serveClients() {
	p.setFlags("--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://$(POD):2379", "--strict-reconfig-check=false")
}

// client returns one of the first member.
func (p *pair) client() *clientv3.Client {
	p.t.Helper()
	pod, err := cluster.AwaitPod(p.t.Context(), p.namespace, p.members[0], lab.HasAddress)
	rig.Check(p.t, err)
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", pod.Status.PodIP+":2379")
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"http://" + pod.Name}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)}})
	rig.Check(p.t, err)
	p.t.Cleanup(func() { _ = client.Close() }) // reports only its own cancellation
	return client
}

var etcdctlMember = regexp.MustCompile(`^etcdctl member (add|update) \S+ --peer-urls=(\w+://([\w-]+)\S+)$`)

// etcdctl makes the requests of the printed commands, since the image has no etcdctl. It looks a member's ID up by its hostname.
func (p *pair) etcdctl(commands string) {
	t, client := p.t, p.client()
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	list, err := client.MemberList(ctx)
	rig.Check(t, err)
	ids := map[string]uint64{}
	for _, m := range list.Members {
		ids[m.Name] = m.ID
	}
	for command := range strings.SplitSeq(commands, "\n") {
		switch match := etcdctlMember.FindStringSubmatch(command); {
		case match == nil:
			t.Fatalf("cannot carry out %q", command)
		case match[1] == "add":
			_, err = client.MemberAdd(ctx, []string{match[2]})
		default:
			_, err = client.MemberUpdate(ctx, ids[match[3]], []string{match[2]})
		}
		rig.Check(t, err)
	}
}

// replaceSecret changes the Secret under the running members, and waits until their files have changed.
func (p *pair) replaceSecret() {
	t := p.t
	t.Helper()
	name := p.pod.Spec.Volumes[0].Secret.SecretName
	_, err := cluster.Client.CoreV1().Secrets(p.namespace).Update(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: p.tls}, metav1.UpdateOptions{})
	rig.Check(t, err)
	user.Kubectl(t, "--namespace="+p.namespace, "annotate", "pods", "--all", "secret=replaced") // so that the kubelet does not wait for its next round
	for _, member := range p.members {
		user.Kubectl(t, "--namespace="+p.namespace, "exec", member, "--", "sh", "-c", `until [ "$(busybox cat /tls/ca.crt)" = "$0" ]; do sleep 1; done`,
			strings.TrimSpace(string(p.tls["ca.crt"])))
	}
}
