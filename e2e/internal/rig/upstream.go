package rig

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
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
	// EveryPTR is its name for every address, if set. Each address then has an external PTR, as a VM's does.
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
func (u *Upstream) Start(tb testing.TB) string {
	tb.Helper()
	addr := NewAddress(tb)
	stop, err := lab.ServeDNS(addr, u)
	Check(tb, err)
	tb.Cleanup(func() { Check(tb, stop()) })
	return addr
}

// AskedAbout reports whether a PTR query for addr has arrived.
func (u *Upstream) AskedAbout(addr string) bool {
	select {
	case <-u.Asked(addr):
		return true
	default:
		return false
	}
}

// Asked returns a channel that is closed when a PTR query for addr has arrived.
// podptr passes a query on while it holds it, so this is how a test learns that a hold has begun.
func (u *Upstream) Asked(addr string) <-chan struct{} {
	return u.AskedFor(probe.PTR(addr).Question[0].Name)
}

// AskedFor returns a channel that is closed when any query for a fully qualified name has arrived.
func (u *Upstream) AskedFor(name string) <-chan struct{} { return u.arrival(name).done }

// arrival is that of the first query for a name.
type arrival struct {
	once sync.Once
	done chan struct{}
}

func (a *arrival) note() { a.once.Do(func() { close(a.done) }) }

func (u *Upstream) arrival(name string) *arrival {
	known, _ := u.arrivals.LoadOrStore(name, &arrival{done: make(chan struct{})})
	return known.(*arrival)
}

// ServeDNS implements dns.Handler.
func (u *Upstream) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	q := query.Question[0]
	u.arrival(q.Name).note()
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
