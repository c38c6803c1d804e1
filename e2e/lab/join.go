package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EtcdSeed is the name of an [Etcd]'s first pod.
const EtcdSeed = "seed"

// Etcd is a cluster of bare pods that grows by one member at a time, as under an operator.
// It is not for concurrent use.
type Etcd struct {
	*etcdBase
	client  *clientv3.Client // of the seed
	joins   int
	seedLog int // bytes of the seed's log already reported

	// The latest member to try, which the next join removes.
	lastName string
	lastID   uint64
}

// JoinResult is the outcome of a new member's first start.
type JoinResult struct {
	// Member is the name of its pod, which stays until the next join.
	Member string
	// Joined is false if it exited instead.
	Joined bool
	// Refusals are those that it logged, and those that the seed logged since the last join.
	Refusals []string
	// Log is the new member's.
	Log string
}

// Err is nil if the member joined and nobody logged a refusal.
func (r JoinResult) Err() error {
	switch {
	case len(r.Refusals) > 0:
		return fmt.Errorf("%s (joined: %t) met %d refusals, first: %s", r.Member, r.Joined, len(r.Refusals), r.Refusals[0])
	case !r.Joined:
		return fmt.Errorf("%s exited:\n%s", r.Member, tail(r.Log))
	}
	return nil
}

// StartEtcd starts a cluster of one member, and waits until it serves and its address is reported.
func (c *Cluster) StartEtcd(ctx context.Context, options EtcdOptions) (*Etcd, error) {
	base, err := c.prepareEtcd(ctx, options)
	if err != nil {
		return nil, err
	}
	e := &Etcd{etcdBase: base}
	if err := e.createMember(ctx, EtcdSeed, "new", EtcdSeed); err != nil {
		return nil, err
	}
	seed, err := c.AwaitPod(ctx, options.Namespace, EtcdSeed, HasAddress)
	if err != nil {
		return nil, err
	}
	url := "http://" + net.JoinHostPort(seed.Status.PodIP, "2379")
	if err := Await(ctx, "etcd's seed", patience, func(ctx context.Context) error { return httpOK(ctx, url+"/health") }); err != nil {
		log, logErr := c.PodLog(ctx, options.Namespace, EtcdSeed)
		return nil, errors.Join(fmt.Errorf("%w\n%s", err, tail(log)), logErr)
	}
	e.client, err = clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
	return e, err
}

// Close kills the members and deletes their namespace, without waiting for it to go.
func (e *Etcd) Close() error {
	_ = e.client.Close() // reports only its own cancellation
	return e.etcdBase.Close()
}

func (e *Etcd) createMember(ctx context.Context, name, state string, members ...string) error {
	spec := e.podSpec(name, members,
		"--initial-cluster-state="+state,
		"--data-dir=/tmp/data",
		"--listen-client-urls=http://0.0.0.0:2379",
		"--advertise-client-urls=http://"+name+"."+e.options.Domain+":2379",
		// Otherwise etcd declines a change of membership for 5 s after the last.
		"--strict-reconfig-check=false")
	spec.Hostname, spec.Subdomain = name, EtcdService
	spec.RestartPolicy = corev1.RestartPolicyNever
	e.editPod(&spec)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: etcdLabels()}, Spec: spec}
	_, err := e.cluster.Client.CoreV1().Pods(e.options.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	return err
}

// Join starts a new member, once, and reports how that went; the error is for faults of the lab.
// It first removes the member of the previous call. New members are learners, except in etcd 3.2,
// which has none: there a failed join costs the quorum, and no other can follow.
func (e *Etcd) Join(ctx context.Context) (JoinResult, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := e.removeLast(ctx); err != nil {
		return JoinResult{}, err
	}
	e.joins++
	result := JoinResult{Member: fmt.Sprintf("member-%d", e.joins)}

	add := e.client.MemberAddAsLearner
	if e.options.Version == Etcd32 {
		add = e.client.MemberAdd
	}
	added, err := add(ctx, []string{e.peerURL(result.Member)})
	if err != nil {
		return result, fmt.Errorf("adding %s: %w", result.Member, err)
	}
	if err := e.createMember(ctx, result.Member, "existing", EtcdSeed, result.Member); err != nil {
		return result, err
	}
	e.lastName, e.lastID = result.Member, added.Member.ID

	waitErr := Await(ctx, result.Member+" to join or exit", patience-10*time.Second, func(ctx context.Context) (err error) {
		result.Joined, err = e.outcome(ctx)
		return err
	})
	if result.Log, err = e.cluster.PodLog(ctx, e.options.Namespace, result.Member); err != nil {
		return result, errors.Join(waitErr, err)
	}
	seedLog, err := e.cluster.PodLog(ctx, e.options.Namespace, EtcdSeed)
	if err != nil {
		return result, errors.Join(waitErr, err)
	}
	result.Refusals = append(Refusals(seedLog[min(e.seedLog, len(seedLog)):]), Refusals(result.Log)...)
	e.seedLog = strings.LastIndexByte(seedLog, '\n') + 1
	return result, waitErr
}

// outcome returns an error while the latest member has neither joined nor exited.
func (e *Etcd) outcome(ctx context.Context) (joined bool, err error) {
	pod, err := e.cluster.Client.CoreV1().Pods(e.options.Namespace).Get(ctx, e.lastName, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	statuses := pod.Status.ContainerStatuses
	if len(statuses) == 0 || statuses[0].State.Waiting != nil {
		return false, fmt.Errorf("it has not started: %v", statuses)
	}
	if statuses[0].State.Terminated != nil {
		return false, nil
	}
	list, err := e.client.MemberList(ctx, clientv3.WithSerializable())
	if err != nil {
		return false, err
	}
	for _, member := range list.Members {
		// A member publishes its name through raft, so it has been heard and accepted.
		if member.ID == e.lastID && member.Name != "" {
			return true, nil
		}
	}
	return false, errors.New("it runs, but the seed has not heard from it")
}

func (e *Etcd) removeLast(ctx context.Context) error {
	if e.lastName == "" {
		return nil
	}
	if _, err := e.client.MemberRemove(ctx, e.lastID); err != nil {
		return fmt.Errorf("removing %s: %w", e.lastName, err)
	}
	name := e.lastName
	e.lastName = ""
	return e.cluster.Client.CoreV1().Pods(e.options.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
}
