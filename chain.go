package podptr

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/hold"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/metadata"
	"github.com/coredns/coredns/plugin/metrics/vars"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"

	"github.com/miekg/dns"
)

// clientQuery is one query, with the ways to its client and to the rest of the chain.
type clientQuery struct {
	w    dns.ResponseWriter
	msg  *dns.Msg
	next plugin.Handler

	asked *chainRun // set once askNext has been called
}

// chainRun is the work of the rest of the chain on a query, in a goroutine of its own.
type chainRun struct {
	// done gets a summary of the reply and is then closed. The other fields are set before that.
	done     chan hold.Reply
	reply    *dns.Msg // nil if the chain wrote none
	rcode    int
	err      error
	metadata map[string]metadata.Func
}

func (q *clientQuery) question() dns.Question { return q.msg.Question[0] }

// header returns that of an answer to the question.
func (q *clientQuery) header(ttl uint32) dns.RR_Header {
	return dns.RR_Header{Name: q.question().Name, Rrtype: q.question().Qtype, Class: dns.ClassINET, Ttl: ttl}
}

// traits returns what decides about a hold.
func (q *clientQuery) traits() hold.Query {
	client, tcp := clientOf(q.w)
	return hold.Query{Client: client, TCP: tcp, EDNS: q.msg.IsEdns0() != nil}
}

// clientOf returns the zero Addr for a transport without addresses.
func clientOf(w dns.ResponseWriter) (addr netip.Addr, tcp bool) {
	switch a := w.RemoteAddr().(type) {
	case *net.UDPAddr:
		return a.AddrPort().Addr().Unmap(), false
	case *net.TCPAddr:
		return a.AddrPort().Addr().Unmap(), true
	}
	return netip.Addr{}, false
}

func (q *clientQuery) answer(records []dns.RR) error {
	m := new(dns.Msg).SetReply(q.msg)
	m.Authoritative, m.Answer = true, records
	answered[q.question().Qtype].Inc()
	return q.w.WriteMsg(m)
}

func (q *clientQuery) refuse() error {
	m := new(dns.Msg).SetRcode(q.msg, dns.RcodeRefused)
	truncate(m)
	return q.w.WriteMsg(m)
}

// askNext starts the rest of the chain on the query, unless it has been, and keeps its reply from the client.
// The chain may outlive the handler, so it gets its own copy of the request and of the metadata.
func (q *clientQuery) askNext(ctx context.Context) <-chan hold.Reply {
	if q.asked == nil {
		if values := metadata.ValueFuncs(ctx); values != nil {
			ctx = metadata.ContextWithMetadata(ctx)
			maps.Copy(metadata.ValueFuncs(ctx), values)
		}
		q.asked = &chainRun{done: make(chan hold.Reply, 1)}
		go q.asked.run(ctx, q.next, nonwriter.New(q.w), q.msg.Copy())
	}
	return q.asked.done
}

func (c *chainRun) run(ctx context.Context, next plugin.Handler, w *nonwriter.Writer, r *dns.Msg) {
	defer close(c.done)
	defer func() { // the server's own recovery does not cover this goroutine
		if cause := recover(); cause != nil {
			vars.Panic.Inc()
			log.Errorf("Recovered from a panic in a later plugin: %v", cause)
			c.rcode, c.err = dns.RcodeServerFailure, plugin.Error(pluginName, fmt.Errorf("panic in a later plugin: %v", cause))
		}
	}()
	c.rcode, c.err = plugin.NextOrFailure(pluginName, next, ctx, w, r)
	c.reply, c.metadata = w.Msg, metadata.ValueFuncs(ctx)
	if m := c.reply; m != nil {
		c.done <- hold.Reply{HasAnswer: len(m.Answer) > 0, Final: m.Rcode == dns.RcodeSuccess || m.Rcode == dns.RcodeNameError}
	}
}

// nextAnswers waits for the rest of the chain, and reports whether it has an answer.
func (q *clientQuery) nextAnswers(ctx context.Context) bool {
	<-q.askNext(ctx)
	return q.asked.reply != nil && len(q.asked.reply.Answer) > 0
}

// passOn gives the client what the rest of the chain says, after change unless that is nil.
func (q *clientQuery) passOn(ctx context.Context, change edit) (int, error) {
	w := q.w
	if change != nil {
		w = &editor{w, change}
	}
	if q.asked == nil {
		return plugin.NextOrFailure(pluginName, q.next, ctx, w, q.msg)
	}
	<-q.asked.done
	for label, value := range q.asked.metadata {
		metadata.SetValueFunc(ctx, label, value)
	}
	if q.asked.reply == nil {
		return q.asked.rcode, q.asked.err
	}
	return q.asked.rcode, cmp.Or(q.asked.err, w.WriteMsg(q.asked.reply))
}

// edit changes a reply on its way to the client.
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

// truncate has a resolver ask again over TCP.
func truncate(m *dns.Msg) { m.Truncated = true }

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
