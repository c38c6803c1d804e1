package podptr

import (
	"context"
	"slices"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/dnssec"
	"github.com/coredns/coredns/plugin/header"
	"github.com/coredns/coredns/plugin/hosts"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"
	"github.com/coredns/coredns/plugin/template"

	"github.com/miekg/dns"
)

// bypassed has the plugins behind podptr that must have their say even where podptr answers. It runs
// copies of them with another Next, because a reply of the chain does not tell which plugin made it.
type bypassed struct {
	entries []plugin.Handler // template and hosts, which have the operator's own entries
	filters []plugin.Handler // header and dnssec, which change every answer
}

func bypassedAmong(chain []plugin.Handler) (b bypassed) {
	for _, h := range chain {
		switch h.(type) {
		case template.Handler, hosts.Hosts:
			b.entries = append(b.entries, h)
		case header.Header, dnssec.Dnssec:
			b.filters = append(b.filters, h)
		}
	}
	return b
}

// entry reports whether template or hosts deal with the query themselves. The reply is nil if they fail it.
func (b bypassed) entry(ctx context.Context, q *clientQuery) (reply *dns.Msg, found bool) {
	if len(b.entries) == 0 {
		return nil, false
	}
	passedOn := false
	reply = runCopies(ctx, q, b.entries, func(dns.ResponseWriter) { passedOn = true })
	return reply, !passedOn
}

// filter returns podptr's own reply as header and dnssec would have it.
func (b bypassed) filter(ctx context.Context, q *clientQuery, reply *dns.Msg) *dns.Msg {
	if len(b.filters) == 0 {
		return reply
	}
	return runCopies(ctx, q, b.filters, func(w dns.ResponseWriter) { _ = w.WriteMsg(reply) }) // nothing is sent, so nothing fails
}

// runCopies sends the query through copies of plugins, which end in last, and returns what they write.
func runCopies(ctx context.Context, q *clientQuery, plugins []plugin.Handler, last func(dns.ResponseWriter)) *dns.Msg {
	var next plugin.Handler = plugin.HandlerFunc(func(_ context.Context, w dns.ResponseWriter, _ *dns.Msg) (int, error) {
		last(w)
		return dns.RcodeSuccess, nil
	})
	for _, p := range slices.Backward(plugins) {
		next = withNext(p, next)
	}
	w := nonwriter.New(q.w)
	_, _ = next.ServeDNS(ctx, w, q.msg.Copy()) // a failure leaves no reply, and the chain then reports it
	return w.Msg
}

func withNext(h, next plugin.Handler) plugin.Handler {
	switch h := h.(type) {
	case template.Handler:
		h.Next = next
		return h
	case hosts.Hosts:
		h.Next = next
		return h
	case header.Header:
		h.Next = next
		return h
	case dnssec.Dnssec:
		h.Next = next
		return h
	}
	return next
}
