// Package etcdjoin grows a cluster of real etcd pods by one member at a time, as an operator does.
// "kubectl podptr test" and the end-to-end tests both use it. It tells whether a member joined or
// exited, and leaves it to the caller to read the logs for the reason.
package etcdjoin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podptr/podptr/internal/cli/kube/podstatus"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

const pollInterval = 200 * time.Millisecond

// WritablePath is the only directory in which a member writes.
const WritablePath = "/tmp"

// Options say where a [Cluster] runs and how to reach it.
type Options struct {
	Layout
	Client kubernetes.Interface
	// Dial connects to a port of a pod.
	Dial func(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error)
	// ClientHost is the address at which members serve clients, who need no credentials.
	ClientHost string
	// Voters adds members with a vote, for an etcd before 3.4, which has no learners. A failed
	// join then costs the quorum, and no other can follow.
	Voters bool
	// EditPod gets each member's pod before it is created.
	EditPod func(*corev1.Pod) error
}

// Cluster is a seed member, and those added to it. It is not for concurrent use.
type Cluster struct {
	// Seed is the first member's pod, as it was when it began to serve.
	Seed *corev1.Pod

	options Options
	etcd    *clientv3.Client // of the seed
	added   int
}

// Member is one that was added to the seed.
type Member struct {
	// Name is also that of its pod.
	Name string
	id   uint64
}

// Start runs the seed, and waits until it serves. [Layout.Create] must have been called.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{options: options}
	name := options.Prefix + SeedName
	if err := c.createPod(ctx, name, "new", name); err != nil {
		return nil, err
	}
	err := poll.Until(ctx, pollInterval, func(ctx context.Context) (err error) {
		var exited bool
		if c.Seed, exited, err = c.started(ctx, name); err != nil {
			return err
		}
		if exited {
			return poll.Permanent(c.Explain(ctx, c.Seed))
		}
		return c.seedServes(ctx)
	})
	if err != nil {
		return nil, err
	}
	c.etcd, err = clientv3.New(clientv3.Config{
		Endpoints:   []string{"http://" + name}, // only a label: the dialer chooses the pod
		Logger:      zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(c.dialSeed)},
	})
	return c, err
}

// Close drops the connection to the seed. It deletes nothing.
func (c *Cluster) Close() {
	_ = c.etcd.Close() // reports only its own cancellation
}

// Add tells the seed of a new member, and creates its pod. etcd allows one learner at a time, so
// the member before must have been removed.
func (c *Cluster) Add(ctx context.Context) (Member, error) {
	c.added++
	name := fmt.Sprintf("%smember-%d", c.options.Prefix, c.added)
	add := c.etcd.MemberAddAsLearner
	if c.options.Voters {
		add = c.etcd.MemberAdd
	}
	added, err := add(ctx, []string{c.options.peerURL(name)})
	if err != nil {
		return Member{}, fmt.Errorf("adding %s to etcd: %w", name, err)
	}
	return Member{Name: name, id: added.Member.ID}, c.createPod(ctx, name, "existing", c.Seed.Name, name)
}

// Await waits until m has joined or its etcd has exited, and returns its pod as it was then.
func (c *Cluster) Await(ctx context.Context, m Member) (pod *corev1.Pod, joined bool, err error) {
	err = poll.Until(ctx, pollInterval, func(ctx context.Context) (err error) {
		var exited bool
		if pod, exited, err = c.started(ctx, m.Name); err != nil || exited {
			return err
		}
		list, err := c.etcd.MemberList(ctx, clientv3.WithSerializable())
		if err != nil {
			return fmt.Errorf("asking the seed for its members: %w", err)
		}
		for _, listed := range list.Members {
			// A member publishes its name through raft, so it has been heard and accepted.
			if listed.ID == m.id && listed.Name != "" {
				joined = true
				return nil
			}
		}
		return errors.New(m.Name + " runs, but the seed has not heard from it")
	})
	return pod, joined, err
}

// Remove takes m out of etcd's membership, and leaves its pod.
func (c *Cluster) Remove(ctx context.Context, m Member) error {
	if _, err := c.etcd.MemberRemove(ctx, m.id); err != nil {
		return fmt.Errorf("removing %s from etcd: %w", m.Name, err)
	}
	return nil
}

func (c *Cluster) pods() corev1client.PodInterface {
	return c.options.Client.CoreV1().Pods(c.options.Namespace)
}

func (c *Cluster) createPod(ctx context.Context, name, state string, members ...string) error {
	spec := c.options.PodSpec(name, members,
		"--initial-cluster-state="+state,
		"--data-dir="+WritablePath+"/data",
		fmt.Sprintf("--listen-client-urls=http://%s:%d", c.options.ClientHost, clientPort),
		fmt.Sprintf("--advertise-client-urls=http://%s.%s:%d", name, c.options.Domain, clientPort),
		// Otherwise etcd declines a change of membership for 5 s after the last.
		"--strict-reconfig-check=false")
	spec.Hostname, spec.Subdomain = name, c.options.ServiceName()
	spec.RestartPolicy = corev1.RestartPolicyNever // a second start would hide how the first went
	pod := &corev1.Pod{ObjectMeta: c.options.meta(name), Spec: spec}
	if err := c.options.EditPod(pod); err != nil {
		return err
	}
	if _, err := c.pods().Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return podstatus.NotCreated(fmt.Errorf("creating pod %s: %w", name, err))
	}
	return nil
}
