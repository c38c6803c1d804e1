package rig

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/probe"

	"github.com/miekg/dns"
)

// Upstream is the resolver to which cluster DNS forwards. By default it denies every name at once,
// with an SOA, as a public resolver does for private addresses.
type Upstream struct {
	// Delay passes before each reply.
	Delay time.Duration
	// Silent makes it a black hole, which never replies.
	Silent bool
	// EveryPTR is its name for every address, if set. Each address then has a name of its own, as a VM's does.
	EveryPTR string
	// Names has its names for single IPv4 addresses.
	Names map[string]string
	// MakesUpNames has it give every IPv4 address its [MadeUpName], as some clouds' resolvers do.
	MakesUpNames bool

	arrivals sync.Map // by name
}

// MadeUpName is the name that a cloud's resolver makes from an IPv4 address.
func MadeUpName(addr string) string {
	return "ip-" + strings.ReplaceAll(addr, ".", "-") + ".ec2.internal."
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
func (u *Upstream) AskedAbout(addr string) bool { return !u.FirstAsked(addr).IsZero() }

// FirstAsked returns when the first PTR query for addr arrived, or the zero time.
func (u *Upstream) FirstAsked(addr string) time.Time {
	select {
	case <-u.Asked(addr):
		return u.arrival(probe.PTR(addr)).at
	default:
		return time.Time{}
	}
}

// Asked returns a channel that is closed when a PTR query for addr has arrived.
func (u *Upstream) Asked(addr string) <-chan struct{} { return u.arrival(probe.PTR(addr)).done }

// arrival is that of the first query for a name.
type arrival struct {
	once sync.Once
	at   time.Time // set before done is closed
	done chan struct{}
}

func (a *arrival) note() {
	a.once.Do(func() {
		a.at = time.Now()
		close(a.done)
	})
}

func (u *Upstream) arrival(query *dns.Msg) *arrival {
	known, _ := u.arrivals.LoadOrStore(query.Question[0].Name, &arrival{done: make(chan struct{})})
	return known.(*arrival)
}

// ServeDNS implements dns.Handler.
func (u *Upstream) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	q := query.Question[0]
	u.arrival(query).note()
	if u.Silent {
		return
	}
	time.Sleep(u.Delay)
	reply := new(dns.Msg).SetReply(query)
	if name := u.nameOf(q.Name); q.Qtype == dns.TypePTR && name != "" {
		reply.Answer = []dns.RR{&dns.PTR{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypePTR, Class: dns.ClassINET, Ttl: 300}, Ptr: name}}
	} else {
		reply.Rcode = dns.RcodeNameError
		reply.Ns = []dns.RR{&dns.SOA{
			Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeSOA, Class: dns.ClassINET, Ttl: 3600},
			Ns:  "ns.invalid.", Mbox: "hostmaster.invalid.", Minttl: 3600,
		}}
	}
	_ = w.WriteMsg(reply) // fails if the client has given up
}

func (u *Upstream) nameOf(reverseName string) string {
	octets := strings.Split(strings.TrimSuffix(reverseName, ".in-addr.arpa."), ".")
	slices.Reverse(octets)
	addr := strings.Join(octets, ".")
	if u.MakesUpNames {
		return MadeUpName(addr)
	}
	return cmp.Or(u.Names[addr], u.EveryPTR)
}
