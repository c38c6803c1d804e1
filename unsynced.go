package podptr

import (
	"context"

	"github.com/podptr/podptr/internal/arpa"

	"github.com/coredns/coredns/plugin"

	"github.com/miekg/dns"
)

// nextFor returns the rest of the chain for a query.
//
// Until the kubernetes plugin has synced, it lets every reverse query fall through, and the upstream
// resolver then denies the addresses of pods and Services. Such a denial is a failure, and is reported as one.
func (p *podPTR) nextFor(r *dns.Msg) plugin.Handler {
	if p.kubernetes.Synced() || p.next == nil || len(r.Question) != 1 {
		return p.next
	}
	if addr, ok := arpa.ParseAddr(r.Question[0].Name); ok && p.kubernetes.ServesReverse(addr) {
		return failDenials{p.next}
	}
	return p.next
}

// failDenials turns a handler's NXDOMAIN into SERVFAIL.
type failDenials struct{ plugin.Handler }

func (f failDenials) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	return f.Handler.ServeDNS(ctx, &editor{w, func(m *dns.Msg) {
		if m.Rcode == dns.RcodeNameError {
			m.Rcode, m.Authoritative, m.Answer, m.Ns = dns.RcodeServerFailure, false, nil, nil
		}
	}}, r)
}
