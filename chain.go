package podptr

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"time"

	"github.com/podptr/podptr/internal/hold"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/metadata"
	"github.com/coredns/coredns/plugin/metrics/vars"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"
	"github.com/coredns/coredns/request"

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
	began time.Time
	// done gets the reply and is then closed. The fields below are set before that.
	done     chan *dns.Msg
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

// asksFor reports whether the query is for addresses of addr's family.
func (q *clientQuery) asksFor(addr netip.Addr) bool {
	if addr.Is4() {
		return q.question().Qtype == dns.TypeA
	}
	return q.question().Qtype == dns.TypeAAAA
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

// fits reports whether the client can receive m whole.
func (q *clientQuery) fits(m *dns.Msg) bool {
	state := request.Request{W: q.w, Req: q.msg}
	room := state.Size()
	if opt := q.msg.IsEdns0(); opt != nil {
		room -= dns.Len(opt) // which the server adds
	}
	if m.Len() <= room {
		return true
	}
	compressed := *m
	compressed.Compress = true
	return compressed.Len() <= room
}

func (q *clientQuery) refuse() error {
	m := new(dns.Msg).SetRcode(q.msg, dns.RcodeRefused)
	truncate(m)
	return q.w.WriteMsg(m)
}

// askNext starts the rest of the chain on the query, unless it has been, and keeps its reply from the client.
// The chain may outlive the handler, so it gets its own copy of the request and of the metadata.
func (q *clientQuery) askNext(ctx context.Context) <-chan *dns.Msg {
	if q.asked == nil {
		if values := metadata.ValueFuncs(ctx); values != nil {
			ctx = metadata.ContextWithMetadata(ctx)
			maps.Copy(metadata.ValueFuncs(ctx), values)
		}
		q.asked = &chainRun{began: time.Now(), done: make(chan *dns.Msg, 1)}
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
	c.done <- c.reply
}

// nextReply waits for the rest of the chain. It returns nil if that writes no reply.
func (q *clientQuery) nextReply(ctx context.Context) *dns.Msg {
	<-q.askNext(ctx)
	return q.asked.reply
}

// nextReplyWithin is nextReply, but gives up once the chain has been at work for this long.
func (q *clientQuery) nextReplyWithin(ctx context.Context, limit time.Duration) (reply *dns.Msg, inTime bool) {
	done := q.askNext(ctx)
	select {
	case <-done:
		return q.asked.reply, true
	case <-time.After(time.Until(q.asked.began.Add(limit))):
	}
	select { // a reply wins even if the time is up too
	case <-done:
		return q.asked.reply, true
	default:
		return nil, false
	}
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
