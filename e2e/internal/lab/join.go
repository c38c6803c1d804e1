package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
)

// EtcdSeed is the name of an [Etcd]'s first pod.
const EtcdSeed = etcdjoin.SeedName

// Etcd is a cluster of bare pods that grows by one member at a time, as under an operator.
// It is not for concurrent use.
type Etcd struct {
	*etcdBase
	members     *etcdjoin.Cluster
	latest      *etcdjoin.Member // the last to try, which the next join removes
	joins       int
	editJoiner  []func(*corev1.PodSpec) // of the join that is under way
	seedLogRead int                     // bytes of the seed's log that earlier results cover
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

// StartEtcd starts a cluster of one member, and waits until it serves and its Service publishes it.
func (c *Cluster) StartEtcd(ctx context.Context, options EtcdOptions) (*Etcd, error) {
	base, err := c.prepareEtcd(ctx, options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	e := &Etcd{etcdBase: base}
	e.members, err = etcdjoin.Start(ctx, etcdjoin.Options{
		Layout:     base.layout,
		Client:     c.Client,
		Dial:       dialPod,
		ClientHost: "0.0.0.0",
		Voters:     options.Version == Etcd32,
		EditPod:    e.editMember,
	})
	if err != nil {
		return nil, fmt.Errorf("starting etcd's seed: %w", err)
	}
	return e, c.AwaitEndpoint(ctx, options.Namespace, EtcdService, EtcdSeed)
}

func (e *Etcd) editMember(pod *corev1.Pod) error {
	e.editPod(&pod.Spec)
	for _, edit := range e.editJoiner {
		edit(&pod.Spec)
	}
	return nil
}

func dialPod(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port)))
}

// Close deletes the namespace's pods with etcd's Service and Secret, and waits until the pods have stopped.
func (e *Etcd) Close() error {
	e.members.Close()
	return e.remove(context.Background())
}

// NextMember is the name of the pod that the next [Etcd.Join] makes.
func (e *Etcd) NextMember() string { return fmt.Sprint("member-", e.joins+1) }

// Join starts a new member, once, with edits to its pod, and reports how that went; the error is for faults of the lab.
// It first removes the member of the previous call. New members are learners, except in etcd 3.2,
// which has none: there a failed join costs the quorum, and no other can follow.
func (e *Etcd) Join(ctx context.Context, edits ...func(*corev1.PodSpec)) (result JoinResult, err error) {
	joining, cancel := context.WithTimeout(ctx, waitLimit) // the logs are read even after a time-out
	defer cancel()
	if err := e.removeLatest(joining); err != nil {
		return result, err
	}
	e.joins, e.editJoiner = e.joins+1, edits
	member, err := e.members.Add(joining)
	if err != nil {
		return result, err
	}
	e.latest, result.Member = &member, member.Name

	_, result.Joined, err = e.members.Await(joining, member)
	err = errors.Join(err, e.readLogs(ctx, &result))
	return result, err
}

func (e *Etcd) readLogs(ctx context.Context, result *JoinResult) (err error) {
	if result.Log, err = e.cluster.containerLog(ctx, e.options.Namespace, result.Member, etcdjoin.Container); err != nil {
		return err
	}
	seedLog, err := e.cluster.containerLog(ctx, e.options.Namespace, EtcdSeed, etcdjoin.Container)
	if err != nil {
		return err
	}
	result.Refusals = append(Refusals(seedLog[min(e.seedLogRead, len(seedLog)):]), Refusals(result.Log)...)
	e.seedLogRead = strings.LastIndexByte(seedLog, '\n') + 1
	return nil
}

func (e *Etcd) removeLatest(ctx context.Context) error {
	if e.latest == nil {
		return nil
	}
	member := *e.latest
	if err := e.members.Remove(ctx, member); err != nil {
		return err
	}
	e.latest = nil
	return e.cluster.Client.CoreV1().Pods(e.options.Namespace).Delete(ctx, member.Name, metav1.DeleteOptions{})
}
