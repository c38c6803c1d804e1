package podptr

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/podindex"

	"github.com/miekg/dns"
)

// maxRelayWait leaves a forwarder, which gives each try 2 s, the time to receive the reply.
const maxRelayWait = 1800 * time.Millisecond

// privateRanges is where pod networks are found. A peer may wait for any of it, since the first
// pod in a new block is near no other.
var privateRanges = ranges{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("fc00::/7"),
}

// asker is the source of a query that may wait: a peer of a starting member, or a relay,
// behind which there may be one.
type asker struct {
	addr      netip.Addr
	relay     bool
	namespace string // of a peer
}

// await holds a query for a pending address, if the asker may wait for it, and returns what is
// known of the address afterwards. The kubelet reports a pod's address only after its containers
// have started, so a peer's lookup is usually ahead of the API.
func (p *podPTR) await(ctx context.Context, addr netip.Addr, known podindex.Address, from netip.Addr) podindex.Address {
	if p.wait == 0 || !p.shared.index.Healthy() {
		return known
	}
	who, ok := p.mayWait(addr, from)
	if !ok {
		// The reason may be that the member has just reported this very address.
		return p.view.Lookup(addr)
	}
	limits := p.shared.limits
	if !limits.enter(who) {
		waits[outcomeOverflow].Inc()
		return known
	}
	defer limits.leave(who)

	start := time.Now()
	result := p.hold(ctx, addr, who)
	waits[result].Inc()
	waitDuration.Observe(time.Since(start).Seconds())
	switch result {
	case outcomeTimeout, outcomeSettled:
		limits.strike(addr)
	case outcomeMember, outcomeOther:
		limits.clearStrikes(addr)
	}
	return p.view.Lookup(addr)
}

func (p *podPTR) mayWait(addr, from netip.Addr) (asker, bool) {
	source := p.view.Lookup(from)
	// A pod whose claim is stale may have passed its address on, so the source is unknown.
	isPod := source.Namespace != "" && !source.Free
	if !isPod || source.Member.Name == "" && slices.Contains(p.forwarders, source.Namespace) {
		return asker{addr: from, relay: true},
			p.near(addr) && (!p.shared.limits.struckOut(addr) || p.view.HostsPeer(from))
	}
	return asker{addr: from, namespace: source.Namespace},
		p.view.StartingIn(source.Namespace) && (p.near(addr) || !p.ranges.narrows(addr) && privateRanges.contains(addr))
}

// near reports whether addr is probably in the pod network.
func (p *podPTR) near(addr netip.Addr) bool {
	if p.ranges.narrows(addr) {
		return slices.ContainsFunc(p.ranges, func(r netip.Prefix) bool { return r.Bits() > 0 && r.Contains(addr) })
	}
	return p.view.NearPod(addr)
}

func (p *podPTR) hold(ctx context.Context, addr netip.Addr, who asker) outcome {
	limit := p.wait
	if who.relay {
		limit = min(limit, maxRelayWait)
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	changed, stop := p.shared.index.Notify(addr)
	defer stop()

	for {
		// In this order: one event both ends a start and reports the address.
		hopeful := who.relay || p.view.StartingIn(who.namespace)
		switch known := p.view.Lookup(addr); {
		case !known.Free && known.Member.Name != "":
			return outcomeMember
		case !known.Free:
			return outcomeOther
		case !known.Pending || !hopeful:
			return outcomeSettled
		case !p.shared.index.Healthy():
			return outcomeAborted
		}
		select {
		case <-changed:
		case <-timer.C:
			return outcomeTimeout
		case <-ctx.Done():
			return outcomeAborted
		case <-p.shared.stopped:
			return outcomeAborted
		}
	}
}

// remoteAddr returns the zero Addr, an unknown asker, for a transport without IP addresses.
func remoteAddr(w dns.ResponseWriter) netip.Addr {
	var addr netip.Addr
	switch a := w.RemoteAddr().(type) {
	case *net.UDPAddr:
		addr = a.AddrPort().Addr()
	case *net.TCPAddr:
		addr = a.AddrPort().Addr()
	}
	return addr.Unmap()
}
