package podptr

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/metadata"
	"github.com/coredns/coredns/plugin/metrics"
	"github.com/coredns/coredns/plugin/metrics/vars"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"
	"github.com/coredns/coredns/plugin/pkg/transport"

	"github.com/miekg/dns"
)

// clientQuery is one query, with the ways to its client and to the rest of the chain.
type clientQuery struct {
	w    dns.ResponseWriter
	msg  *dns.Msg
	next plugin.Handler

	early chan chainResult // set once askNextEarly has been called
}

// chainResult is all that the rest of the chain has done about a query.
type chainResult struct {
	reply    *dns.Msg // nil if it wrote none
	rcode    int
	err      error
	metadata map[string]metadata.Func
}

func (q *clientQuery) question() dns.Question { return q.msg.Question[0] }

// header returns that of an answer to the question.
func (q *clientQuery) header(ttl uint32) dns.RR_Header {
	return dns.RR_Header{Name: q.question().Name, Rrtype: q.question().Qtype, Class: dns.ClassINET, Ttl: ttl}
}

// client returns the source address, or the zero Addr for a transport without one.
func (q *clientQuery) client() netip.Addr {
	var addr netip.Addr
	switch a := q.w.RemoteAddr().(type) {
	case *net.UDPAddr:
		addr = a.AddrPort().Addr()
	case *net.TCPAddr:
		addr = a.AddrPort().Addr()
	}
	return addr.Unmap()
}

// overPlainDNS reports whether a query came over UDP or TCP. The servers for HTTPS, QUIC and gRPC need a reply.
func overPlainDNS(ctx context.Context) bool {
	scheme, _, found := strings.Cut(metrics.WithServer(ctx), "://")
	return !found || scheme == transport.DNS
}

func (q *clientQuery) answer(records []dns.RR) error {
	m := new(dns.Msg).SetReply(q.msg)
	m.Authoritative, m.Answer = true, records
	answered[q.question().Qtype].Inc()
	return q.w.WriteMsg(m)
}

// askNextEarly has the rest of the chain work while the query is held, so that the two delays do not add up.
// The chain may outlive the handler, so it gets its own copy of the request and of the metadata.
func (q *clientQuery) askNextEarly(ctx context.Context) {
	if values := metadata.ValueFuncs(ctx); values != nil {
		ctx = metadata.ContextWithMetadata(ctx)
		maps.Copy(metadata.ValueFuncs(ctx), values)
	}
	q.early = make(chan chainResult, 1)
	go runChain(ctx, q.next, nonwriter.New(q.w), q.msg.Copy(), q.early)
}

func runChain(ctx context.Context, next plugin.Handler, w *nonwriter.Writer, r *dns.Msg, done chan<- chainResult) {
	defer func() { // the server's own recovery does not cover this goroutine
		if cause := recover(); cause != nil {
			vars.Panic.Inc()
			log.Errorf("Recovered from a panic in a later plugin: %v", cause)
			done <- chainResult{rcode: dns.RcodeServerFailure, err: plugin.Error(pluginName, fmt.Errorf("panic in a later plugin: %v", cause))}
		}
	}()
	rcode, err := plugin.NextOrFailure(pluginName, next, ctx, w, r)
	done <- chainResult{reply: w.Msg, rcode: rcode, err: err, metadata: metadata.ValueFuncs(ctx)}
}

// passOn gives the client what the rest of the chain says, after change unless that is nil.
func (q *clientQuery) passOn(ctx context.Context, change edit) (int, error) {
	w := q.w
	if change != nil {
		w = &editor{w, change}
	}
	if q.early == nil {
		return plugin.NextOrFailure(pluginName, q.next, ctx, w, q.msg)
	}
	result := <-q.early
	for label, value := range result.metadata {
		metadata.SetValueFunc(ctx, label, value)
	}
	if result.reply != nil {
		if err := w.WriteMsg(result.reply); result.err == nil {
			result.err = err
		}
	}
	return result.rcode, result.err
}

// edit changes the reply of the plugins further down.
type edit func(*dns.Msg)

type editor struct {
	dns.ResponseWriter
	edit edit
}

// WriteMsg edits a copy, since the records may be a cache's or a zone's own.
func (e *editor) WriteMsg(m *dns.Msg) error {
	m = m.Copy()
	e.edit(m)
	return e.ResponseWriter.WriteMsg(m)
}

// nameExists turns NXDOMAIN into NODATA, or a resolver would take it to deny our records too
// (RFC 8020). After a CNAME the code speaks of the target, and stays.
func nameExists(m *dns.Msg) {
	if m.Rcode != dns.RcodeNameError || len(m.Answer) > 0 {
		return
	}
	m.Rcode = dns.RcodeSuccess
	if !m.RecursionAvailable {
		m.Authoritative = true // with neither bit, an empty reply reads as a lame referral
	}
}

// shortLived keeps a cache in front from holding on to a reply that may be about to turn wrong.
// A denial without an SOA is not cached at all (RFC 2308, section 5).
func shortLived(m *dns.Msg, ttl uint32) {
	if m.Rcode == dns.RcodeNameError {
		m.Ns = slices.DeleteFunc(m.Ns, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeSOA })
	}
	for _, rr := range slices.Concat(m.Answer, m.Ns, m.Extra) {
		if h := rr.Header(); h.Rrtype != dns.TypeOPT { // whose TTL field holds flags
			h.Ttl = min(h.Ttl, ttl)
		}
	}
}
