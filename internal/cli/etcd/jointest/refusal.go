package jointest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

const (
	// refusalLag is how long after a member's exit the seed may log its refusal. When DNS does not
	// answer at all, the two give up at about the same time.
	refusalLag = 2 * time.Second
	// dialBackTimeout is how long the seed gets to dial a member that has joined. It tries several times a second.
	dialBackTimeout = 10 * time.Second
)

var (
	// acceptedPeer is in a member's log once it has accepted a connection for raft messages.
	acceptedPeer = regexp.MustCompile(`established.*stream.*writer`)
	// failedFetch finds why a new member could not fetch the list of members, its first step.
	failedFetch = regexp.MustCompile(`/members\\?": ((?:dial tcp|context deadline|net/http|read tcp)[^"\n]*)`)
)

// findRefusal says who refused whose address, for a member that has joined or exited. It is empty
// if nobody did. An exit for any other reason is an error.
func (t *joinTest) findRefusal(ctx context.Context, pod *corev1.Pod, joined bool) (string, error) {
	if joined {
		return t.awaitDialBack(ctx, pod)
	}
	var refusal string
	start := time.Now()
	err := poll.Until(ctx, pollInterval, func(ctx context.Context) error {
		log, err := t.log(ctx, t.etcd.Seed)
		if err != nil {
			return poll.Permanent(err)
		}
		if addr, refused := t.refusedAddress(log[min(t.seedLogRead, len(log)):]); refused {
			refusal, t.seedLogRead = fmt.Sprintf("the seed refused %s, and the member exited", addr), len(log)
			return nil
		}
		if time.Since(start) < refusalLag {
			return errors.New(pod.Name + " has exited")
		}
		return poll.Permanent(t.explainExit(ctx, pod))
	})
	return refusal, err
}

// awaitDialBack sees whether a member that has joined accepts the seed in turn. A join needs only
// the member's own connections, so source NAT on the seed's node would otherwise go unnoticed.
func (t *joinTest) awaitDialBack(ctx context.Context, pod *corev1.Pod) (refusal string, err error) {
	start := time.Now()
	err = poll.Until(ctx, pollInterval, func(ctx context.Context) error {
		log, err := t.log(ctx, pod)
		if err != nil {
			return poll.Permanent(err)
		}
		switch addr, refused := t.refusedAddress(log); {
		case refused:
			refusal = fmt.Sprintf("the member joined, but refused the seed's connections from %s", addr)
		case acceptedPeer.Match(log):
		case time.Since(start) < dialBackTimeout:
			return errors.New("the seed has not connected to " + pod.Name)
		default:
			t.warn(fmt.Errorf("%s joined, but its log shows no connection from the seed within %s", pod.Name, dialBackTimeout))
		}
		return nil
	})
	return refusal, err
}

// refusedAddress returns the first address that log shows as refused, and then keeps the log for check.
func (t *joinTest) refusedAddress(log []byte) (addr netip.Addr, refused bool) {
	summary, err := etcdlog.Read(bytes.NewReader(log))
	if err != nil || len(summary.Refusals) == 0 {
		return addr, false
	}
	t.refusalLogs.Write(append(log, '\n'))
	return summary.Refusals[0].Addr, true
}

// explainExit says why a member exited that was not refused.
func (t *joinTest) explainExit(ctx context.Context, pod *corev1.Pod) error {
	log, _ := t.log(ctx, pod) // a container that could not start has none
	match := failedFetch.FindSubmatch(log)
	if match == nil {
		return t.etcd.Explain(ctx, pod)
	}
	cause := string(match[1])
	return fmt.Errorf("the member on %s cannot reach the seed on %s: %s\n%s", pod.Spec.NodeName, t.report.SeedNode, cause, t.unreachableAdvice(ctx, cause))
}

func (t *joinTest) unreachableAdvice(ctx context.Context, cause string) string {
	if strings.Contains(cause, "no such host") {
		if f := t.route.Asked.Corefile(); f != nil && f.HidesServices() {
			return "The kubernetes plugin in the Corefile serves only some namespaces or labels. Name a namespace that it serves with -n."
		}
		return "If that is not the cluster's domain, name it with --cluster-domain."
	}
	const needs = "The test's pods must reach cluster DNS, and each other on TCP port 2380."
	policies, err := t.cluster.Client.NetworkingV1().NetworkPolicies(t.workspace.namespace).List(ctx, metav1.ListOptions{})
	if err != nil || len(policies.Items) == 0 {
		return needs + " A network policy or a firewall may be in the way."
	}
	var names []string
	for _, policy := range policies.Items {
		names = append(names, policy.Name)
	}
	return fmt.Sprintf("%s A network policy may be in the way: namespace %s has %s. The pods have the label %s.",
		needs, t.workspace.namespace, strings.Join(names, ", "), runLabel)
}

func (t *joinTest) log(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
	return kube.Read(ctx, "read the log of pod "+pod.Name, func() ([]byte, error) {
		return t.cluster.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: etcdjoin.Container}).DoRaw(ctx)
	})
}
