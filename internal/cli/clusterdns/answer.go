package clusterdns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
)

type wrongAnswerError struct {
	error
	rcode int
}

// IsWrongAnswer reports whether CheckAnswer got a reply that shows the replica to be of no use to clients.
func IsWrongAnswer(err error) bool { return errors.As(err, new(wrongAnswerError)) }

func isDenial(err error) bool {
	wrong, ok := errors.AsType[wrongAnswerError](err)
	return ok && wrong.rcode == dns.RcodeNameError
}

// CheckAnswer has a replica of svc, whose Corefile is f, resolve a name that it can know only from the API server.
func (r Replica) CheckAnswer(ctx context.Context, dial kube.Dialer, svc *corev1.Service, f *corefile.File) error {
	switch {
	case f.HidesServices(): // no Service is sure to have a name
		return r.expect(ctx, dial, "dns-version."+f.Domain(), dns.TypeTXT, "")
	case f.IsDirectOnly(): // its upstream may hide Services, so a denial will do; Prober.CheckUpstream knows what to expect
		if err := r.checkAddress(ctx, dial, svc, f.Domain()); !isDenial(err) {
			return err
		}
		return nil
	case f.PassesOnTo() != nil: // it answers only reverse queries by itself
		reverse, _ := dns.ReverseAddr(svc.Spec.ClusterIP)
		return r.expect(ctx, dial, reverse, dns.TypePTR, serviceName(svc, f.Domain()))
	}
	return r.checkAddress(ctx, dial, svc, f.Domain())
}

// checkAddress has the replica resolve the name of svc.
func (r Replica) checkAddress(ctx context.Context, dial kube.Dialer, svc *corev1.Service, domain string) error {
	qtype := dns.TypeA
	if addr, _ := netip.ParseAddr(svc.Spec.ClusterIP); addr.Is6() {
		qtype = dns.TypeAAAA
	}
	return r.expect(ctx, dial, serviceName(svc, domain), qtype, svc.Spec.ClusterIP)
}

func serviceName(svc *corev1.Service, domain string) string {
	return svc.Name + "." + svc.Namespace + ".svc." + domain
}

// expect fails unless the answer has the value want or, if that is empty, any record.
func (r Replica) expect(ctx context.Context, dial kube.Dialer, name string, qtype uint16, want string) error {
	client := r.DNS(dial)
	defer client.Close()
	reply, err := client.Ask(ctx, name, qtype)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(reply.Answer, func(rr dns.RR) bool { return want == "" || dns.Field(rr, 1) == want }) {
		return nil
	}
	err = fmt.Errorf("pod %s does not resolve %s to %s: it answers %s with %d records",
		r.Pod.Name, name, cmp.Or(want, "a record"), dns.RcodeToString[reply.Rcode], len(reply.Answer))
	if reply.Rcode == dns.RcodeRefused { // an acl may shut out loopback, from where a port-forward asks
		return err
	}
	return wrongAnswerError{err, reply.Rcode}
}
