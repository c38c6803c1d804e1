package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

type wrongAnswerError struct{ error }

// IsWrongAnswer reports whether CheckAnswer got a reply that shows the replica to be of no use to clients.
func IsWrongAnswer(err error) bool { return errors.As(err, new(wrongAnswerError)) }

// CheckAnswer has a replica resolve a name that it can know only from the API server.
func (c *Cluster) CheckAnswer(ctx context.Context, r clusterdns.Replica, svc *corev1.Service, f *corefile.File) error {
	question, qtype, want := svc.Name+"."+svc.Namespace+".svc."+f.Domain(), dns.TypeA, svc.Spec.ClusterIP
	if addr, _ := netip.ParseAddr(want); addr.Is6() {
		qtype = dns.TypeAAAA
	}
	if f.HidesServices() { // no Service is sure to have a name
		question, qtype, want = "dns-version."+f.Domain(), dns.TypeTXT, ""
	}
	client := r.DNS(c.Dial)
	defer client.Close()
	reply, err := client.Ask(ctx, question, qtype)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(reply.Answer, func(rr dns.RR) bool { return want == "" || dns.Field(rr, 1) == want }) {
		return nil
	}
	err = fmt.Errorf("pod %s does not resolve %s to %s: it answers %s with %d records",
		r.Pod.Name, question, cmp.Or(want, "a record"), dns.RcodeToString[reply.Rcode], len(reply.Answer))
	if reply.Rcode == dns.RcodeRefused { // an acl may shut out loopback, from where a port-forward asks
		return err
	}
	return wrongAnswerError{err}
}

// checkPodptr makes sure that a replica's podptr has synced, if the Corefile lets it say.
func (c *Cluster) checkPodptr(ctx context.Context, r clusterdns.Replica, f *corefile.File) error {
	if f.MetricsPort() == 0 {
		return nil
	}
	switch m, err := r.Metrics(ctx, c.Dial, f); {
	case err != nil:
		return err
	case !m.Synced:
		return fmt.Errorf("podptr in pod %s has not synced with the API server", r.Pod.Name)
	}
	return nil
}

// awaitAnswers waits until each replica, which runs the Corefile f, does its job.
func (j *Journal) awaitAnswers(ctx context.Context, f *corefile.File, list ...clusterdns.Replica) error {
	for _, r := range list {
		err := j.await(ctx, func(now *clusterdns.Objects) error {
			if err := j.CheckAnswer(ctx, r, now.Service, f); err != nil || !f.HasPodptr() {
				return err
			}
			return j.checkPodptr(ctx, r, f)
		})
		if err != nil {
			return err
		}
		j.Logf("  %s answers", r.Pod.Name)
	}
	return nil
}
