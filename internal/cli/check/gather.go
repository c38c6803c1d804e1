package check

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/mounts"
)

const (
	// lookInterval is the pause between two looks at a cluster whose trouble may be ending.
	lookInterval = 4 * time.Second
	// patience is how long trouble must last to count as going on. Once it has ended, etcd's prober
	// can still report it for 5 s, and that line stays recent for recentWindow.
	patience = 5*time.Second + recentWindow
	// patienceWhileRecovering also outlasts a miss in a DNS cache, of 30 s.
	patienceWhileRecovering = patience + 30*time.Second
)

// A checker checks Services of one cluster.
type checker struct {
	cmdutil.Cluster
	given given
	dns   string // the server that --dns names, or ""
}

// check gathers the evidence about a Service and diagnoses it. Members that have just started or
// been mended still show trouble, so where nothing else is wrong it looks again until that has
// ended or has lasted.
func (c checker) check(ctx context.Context, service *corev1.Service) (*report, error) {
	start, limit := time.Now(), patience
	for {
		in, err := c.gather(ctx, service)
		if err != nil {
			return nil, err
		}
		if in.recovering {
			limit = patienceWhileRecovering
		}
		if !in.mayBeRecovering() || in.now.Sub(start) >= limit {
			return diagnose(in), nil
		}
		select {
		case <-time.After(lookInterval):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// mayBeRecovering reports whether the members' logs show trouble for which nothing else gives a cause.
func (in *inquiry) mayBeRecovering() bool {
	calm := *in
	calm.current = symptoms{}
	return in.current.any() && in.anyMember(func(m *member) bool { return m.logged }) && diagnose(&calm).count(severityError) == 0
}

func (c checker) gather(ctx context.Context, service *corev1.Service) (*inquiry, error) {
	in := &inquiry{now: time.Now(), service: service, given: c.given, current: symptoms{failures: c.given.failures}}
	pods, err := c.Client.CoreV1().Pods(service.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	if err := in.findMembers(ctx, mounts.NewReader(c.Client.CoreV1(), service.Namespace), pods.Items); err != nil {
		return nil, err
	}
	logged := in.readLogs(ctx, c.Client)
	in.findCertificates(ctx, in.probePeerPorts(ctx, c.Dial))
	in.noteSettings()
	if err = in.findServers(ctx, c.Cluster, c.dns); err == nil {
		err = in.observe(ctx)
	}
	if err != nil {
		if !in.current.any() {
			return nil, err
		}
		// Members that fail are worth a report even so.
		in.servers, in.domain = nil, in.likelyDomains()[0]
		in.note("DNS could not be checked, and may be the cause: %v. The cluster domain was taken to be %s.", err, in.domain)
	}
	in.traceRefusals(ctx, c.Client, logged, pods.Items)
	return in, nil
}
