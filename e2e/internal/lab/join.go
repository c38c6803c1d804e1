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
	seedLogRead int              // bytes of the seed's log that earlier results cover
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
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	members, err := etcdjoin.Start(ctx, etcdjoin.Options{
		Layout:     base.layout,
		Client:     c.Client,
		Dial:       dialPod,
		ClientHost: "0.0.0.0",
		Voters:     options.Version == Etcd32,
		EditPod:    func(pod *corev1.Pod) error { base.editPod(&pod.Spec); return nil },
	})
	if err != nil {
		return nil, fmt.Errorf("starting etcd's seed: %w", err)
	}
	return &Etcd{etcdBase: base, members: members}, nil
}

func dialPod(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port)))
}

// Close kills the members and deletes their namespace, without waiting for it to go.
func (e *Etcd) Close() error {
	e.members.Close()
	return e.etcdBase.Close()
}

// Clear deletes the members with their Service and Secret, so that the namespace can have another etcd. It waits
// until they have stopped: after a forced deletion they would go on asking DNS for a few seconds.
func (e *Etcd) Clear() error {
	e.members.Close()
	ctx, core, namespace := context.Background(), e.cluster.Client.CoreV1(), e.options.Namespace
	_, err := e.cluster.Kubectl(ctx, "--namespace="+namespace, "delete", "pods", "--all", "--now", "--timeout=2m")
	return errors.Join(err,
		core.Services(namespace).Delete(ctx, EtcdService, metav1.DeleteOptions{}),
		core.Secrets(namespace).Delete(ctx, EtcdSecret, metav1.DeleteOptions{}),
	)
}

// Join starts a new member, once, and reports how that went; the error is for faults of the lab.
// It first removes the member of the previous call. New members are learners, except in etcd 3.2,
// which has none: there a failed join costs the quorum, and no other can follow.
func (e *Etcd) Join(ctx context.Context) (result JoinResult, err error) {
	joining, cancel := context.WithTimeout(ctx, waitLimit) // the logs are read even after a time-out
	defer cancel()
	if err := e.removeLatest(joining); err != nil {
		return result, err
	}
	member, err := e.members.Add(joining)
	if err != nil {
		return result, err
	}
	e.latest, result.Member = &member, member.Name

	_, result.Joined, err = e.members.Await(joining, member)
	err = errors.Join(err, e.readLogs(ctx, &result))
	return result, err
}

// The tries of [Etcd.JoinUntilRefused].
const (
	// Once is for a refusal that is certain, where a member that joins shows a fault.
	Once = 1
	// RaceTries is for a refusal that comes of a race, which a member now and then wins.
	RaceTries = 10
)

// JoinUntilRefused starts up to tries new members until one is refused, and waits until its pod has failed.
func (e *Etcd) JoinUntilRefused(ctx context.Context, tries int) (err error) {
	var result JoinResult
	for range tries {
		if result, err = e.Join(ctx); err != nil {
			return err
		}
		if !result.Joined && len(result.Refusals) > 0 {
			_, err = e.cluster.AwaitPod(ctx, e.options.Namespace, result.Member, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
			return err
		}
	}
	return errors.Join(fmt.Errorf("no member was refused, of %d that tried", tries), result.Err())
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
