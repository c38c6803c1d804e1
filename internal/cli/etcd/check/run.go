package check

import (
	"context"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/diagnose"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
	"github.com/podptr/podptr/internal/cli/kube"
)

const (
	// lookInterval is the pause between two looks at an etcd whose failures may be ending.
	lookInterval = 4 * time.Second
	// lookTimeout is how long failures must last to count as going on. Once they have ended, etcd's prober
	// can still report them for 5 s, and that line stays recent for a while.
	lookTimeout = 5*time.Second + evidence.RecentWindow
	// lookTimeoutWhileRecovering also outlasts a miss in a DNS cache, of 30 s.
	lookTimeoutWhileRecovering = lookTimeout + 30*time.Second
	// lookTimeoutWhileSettling also outlasts a new member's first readiness probes.
	lookTimeoutWhileSettling = lookTimeoutWhileRecovering + 45*time.Second
)

// A result is the report on one Service, or the summary of several.
type result interface {
	text() string
	// exit returns the cmdutil.ExitError that the result calls for, or nil.
	exit() error
}

func unchecked(err error) error {
	return cmdutil.ExitError{Code: cmdutil.ExitUnknown, Message: cmdutil.Escape(err.Error())}
}

func run(ctx context.Context, o options, connector kube.Connector, streams genericiooptions.IOStreams) error {
	result, err := investigate(ctx, o, connector, streams.In)
	switch {
	case err != nil:
	case o.output.JSON():
		err = cmdutil.WriteJSON(streams.Out, result)
	default:
		_, err = io.WriteString(streams.Out, result.text())
	}
	if err != nil {
		return unchecked(err)
	}
	return result.exit()
}

func investigate(ctx context.Context, o options, connector kube.Connector, stdin io.Reader) (result, error) {
	// Local files first: a mistake in one should not wait for a cluster.
	given, err := evidence.ReadFiles(o.cert, o.log, stdin)
	if err != nil {
		return nil, err
	}
	given.DNS = o.dns
	cluster, err := connector()
	switch {
	case err != nil:
		return nil, err
	case o.allNamespaces:
		return checkAll(ctx, cluster, metav1.NamespaceAll, given)
	case o.target == evidence.Target{}:
		return checkAll(ctx, cluster, cluster.Namespace, given)
	}
	service, err := o.target.Service(ctx, cluster.Client, cluster.Namespace)
	if err != nil {
		return nil, err
	}
	if o.secret != "" {
		if given.Cert, err = evidence.SecretCertificate(ctx, cluster, o.secret); err != nil {
			return nil, fmt.Errorf("--secret %s: %w", o.secret, err)
		}
	}
	reader := evidence.NewReader(cluster, given)
	defer reader.Close()
	if err := reader.LoadDNS(ctx, service); err != nil {
		return nil, err
	}
	return check(ctx, reader, service)
}

// check gathers the facts about a Service and diagnoses them. Members that have just started or been
// fixed still log failures, and DNS may not know them yet. Where the diagnosis rests on that, it looks again until that has ended or has lasted.
func check(ctx context.Context, reader *evidence.Reader, service *corev1.Service) (*report, error) {
	for start, timeout := time.Now(), lookTimeout; ; {
		facts, err := reader.Gather(ctx, service)
		if err != nil {
			return nil, err
		}
		if facts.Recovering && len(facts.Members) > 1 { // a lone member has no peer whose cached miss could expire
			timeout = lookTimeoutWhileRecovering
		}
		waited := facts.Now.Sub(start)
		inDoubt := waited < timeout && diagnose.MayBeRecovering(facts) || waited < lookTimeoutWhileSettling && diagnose.MayBeSettling(facts)
		if !inDoubt {
			r := diagnose.Diagnose(facts)
			if facts.Given.DNS != "" && facts.DNSErr != nil && r.State != diagnose.Fails { // the user has asked about that very server
				return nil, facts.DNSErr
			}
			return &report{r}, nil
		}
		select {
		case <-time.After(lookInterval):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Findings explains the refusals in log, which the caller has just seen among a Service's members.
// Errors come first. An error means that it could not check.
func Findings(ctx context.Context, cluster kube.Cluster, namespace, service string, log io.Reader) ([]diagnose.Finding, error) {
	svc, err := evidence.FindService(ctx, cluster.Client, namespace, service)
	if err != nil {
		return nil, err
	}
	summary, err := etcdlog.Read(log)
	if err != nil {
		return nil, err
	}
	reader := evidence.NewReader(cluster, evidence.Given{Log: &summary, Failure: "a new member has just met a refusal", Disposable: true})
	defer reader.Close()
	if err := reader.LoadDNS(ctx, svc); err != nil {
		return nil, err
	}
	// One look is enough: there is no doubt whether the failure is real.
	facts, err := reader.Gather(ctx, svc)
	if err != nil {
		return nil, err
	}
	return diagnose.Diagnose(facts).Findings, nil
}
