package podptr

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/metadata"
	"github.com/coredns/coredns/plugin/pkg/dnstest"

	"github.com/miekg/dns"
)

// slowNext makes the next plugin take this long.
func (r *rig) slowNext(d time.Duration) {
	next := r.next
	r.next = plugin.HandlerFunc(func(ctx context.Context, w dns.ResponseWriter, req *dns.Msg) (int, error) {
		time.Sleep(d)
		return next.ServeDNS(ctx, w, req)
	})
}

func TestTheChainWorksDuringAHold(t *testing.T) {
	for upstream, want := range map[time.Duration]time.Duration{300 * time.Millisecond: forwarderWait, 3 * time.Second: 3 * time.Second} {
		inBubble(t, upstream.String(), func(t *testing.T) {
			r, _ := startingRig(t, "podptr")
			r.slowNext(upstream)
			r.wantWait(otherNode, unassigned, result{noCache, want})
		})
	}
}

func TestDeadUpstreamDoesNotDelayAMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.slowNext(time.Minute)
		r.reportAfter(2*fullWait, joiner, unassigned) // the hold lasts until the chain has replied
		r.wantWait(peer, unassigned, result{ptrTo("etcd-1.etcd.db"), 2 * fullWait})
		time.Sleep(time.Minute)
	})
}

func TestAllThatTheChainDidDuringAHoldCounts(t *testing.T) {
	errUpstream := errors.New("no upstream")
	serve := func(t *testing.T, ctx context.Context, next plugin.HandlerFunc) (int, error) {
		r, _ := startingRig(t, "podptr")
		r.next = next
		w, req := dnstest.NewRecorder(&udpClient{addr: otherNode}), query(unassigned, dns.TypePTR)
		code, err := r.ServeDNS(ctx, w, req)
		if w.Msg != nil || req.Question[0].Name != reverseOf(unassigned) {
			t.Errorf("got the reply %v to the request %v, want none and the request unchanged", w.Msg, req)
		}
		return code, err
	}
	inBubble(t, "failure and metadata", func(t *testing.T) {
		ctx := metadata.ContextWithMetadata(t.Context())
		metadata.SetValueFunc(ctx, "test/earlier", func() string { return "seen" })
		code, err := serve(t, ctx, func(inner context.Context, _ dns.ResponseWriter, req *dns.Msg) (int, error) {
			req.Question[0].Name = "rewritten."
			metadata.SetValueFunc(inner, "test/later", metadata.ValueFunc(inner, "test/earlier"))
			if metadata.ValueFunc(ctx, "test/later") != nil {
				t.Error("the chain writes to the handler's own map")
			}
			return dns.RcodeRefused, errUpstream
		})
		if later := metadata.ValueFunc(ctx, "test/later"); code != dns.RcodeRefused || !errors.Is(err, errUpstream) || later == nil || later() != "seen" {
			t.Errorf("got %d, %v and metadata %v", code, err, metadata.Labels(ctx))
		}
	})
	inBubble(t, "panic", func(t *testing.T) {
		code, err := serve(t, t.Context(), func(context.Context, dns.ResponseWriter, *dns.Msg) (int, error) { panic("bug") })
		if code != dns.RcodeServerFailure || err == nil {
			t.Errorf("got %d, %v; want SERVFAIL and an error", code, err)
		}
	})
}

func TestAFailureThatTheChainLeftUnwritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.next = plugin.HandlerFunc(func(context.Context, dns.ResponseWriter, *dns.Msg) (int, error) { return dns.RcodeServerFailure, nil })
		w := dnstest.NewRecorder(&udpClient{addr: peer})
		if code, _ := r.ServeDNS(t.Context(), w, goQuery(unassigned)); code != dns.RcodeServerFailure || w.Msg != nil {
			t.Errorf("got %d and the reply %v, want the server to write SERVFAIL, after which Go asks again", code, w.Msg)
		}
	})
}
