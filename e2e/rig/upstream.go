package rig

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/probe"

	"github.com/miekg/dns"
)

// Upstream is the resolver to which cluster DNS forwards. By default it denies every name at once,
// with an SOA, as a public resolver does for private addresses.
type Upstream struct {
	// Delay passes before each reply.
	Delay time.Duration
	// Silent makes it a black hole, which never replies.
	Silent bool
	// EveryPTR is its name for every address, if set. A cloud's resolver makes up such names.
	EveryPTR string

	arrivals sync.Map // by name
}

// Start serves UDP and TCP, and returns the address.
func (u *Upstream) Start(t *testing.T) string {
	t.Helper()
	addr := NewAddress(t)
	udp, udpErr := net.ListenPacket("udp", addr+":53")
	tcp, tcpErr := net.Listen("tcp", addr+":53")
	Check(t, udpErr, tcpErr)
	t.Cleanup(func() { Check(t, udp.Close(), tcp.Close()) })
	// Each ends with an error when its socket is closed.
	go func() { _ = dns.ActivateAndServe(nil, udp, u) }()
	go func() { _ = dns.ActivateAndServe(tcp, nil, u) }()
	return addr
}

// AskedAbout reports whether a PTR query for addr has arrived.
func (u *Upstream) AskedAbout(addr string) bool { return u.arrival(probe.PTR(addr)).Err() != nil }

// Asked returns a channel that is closed when a PTR query for addr has arrived.
func (u *Upstream) Asked(addr string) <-chan struct{} { return u.arrival(probe.PTR(addr)).Done() }

// arrival is a context that ends with the first query for a name.
type arrival struct {
	context.Context
	end context.CancelFunc
}

func (u *Upstream) arrival(query *dns.Msg) arrival {
	var a arrival
	a.Context, a.end = context.WithCancel(context.Background()) //nolint:gosec // ServeDNS calls it
	known, _ := u.arrivals.LoadOrStore(query.Question[0].Name, a)
	return known.(arrival)
}

// ServeDNS implements dns.Handler.
func (u *Upstream) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	q := query.Question[0]
	u.arrival(query).end()
	if u.Silent {
		return
	}
	time.Sleep(u.Delay)
	reply := new(dns.Msg).SetReply(query)
	if q.Qtype == dns.TypePTR && u.EveryPTR != "" {
		reply.Answer = []dns.RR{&dns.PTR{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypePTR, Class: dns.ClassINET, Ttl: 300}, Ptr: u.EveryPTR}}
	} else {
		reply.Rcode = dns.RcodeNameError
		reply.Ns = []dns.RR{&dns.SOA{
			Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeSOA, Class: dns.ClassINET, Ttl: 3600},
			Ns:  "ns.invalid.", Mbox: "hostmaster.invalid.", Minttl: 3600,
		}}
	}
	_ = w.WriteMsg(reply) // fails if the client has given up
}
