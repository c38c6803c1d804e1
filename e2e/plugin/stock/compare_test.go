package stock

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
)

// pair is two servers that differ by the stanza.
type pair struct {
	variant
	t           *testing.T
	stock, ours *lab.CoreDNS
	members     members
	// mayHold has the reverse names for which a query may be held, and so get a short-lived reply.
	mayHold map[string]bool
	// replaced has the reverse names of the members that were replaced without podptr's knowledge.
	replaced map[string]bool
	seen     map[string]int // kinds of reply
}

func startPair(t *testing.T, v variant, stanza string) *pair {
	serve := func(name, stanza string) *lab.CoreDNS {
		corefile := lab.Corefile{Addr: rig.NewAddress(t), Podptr: stanza + "\n" + v.plugins, Kubernetes: v.kubernetes}
		// Without keepttl, TTLs would differ by the moment at which each server had cached a reply.
		d := rig.Serve(t, name, corefile.Addr, strings.Replace(corefile.String(), "cache 30 {", "cache 30 {\n keepttl", 1))
		rig.Check(t, probe.AwaitReady(t.Context(), d))
		return d
	}
	return &pair{variant: v, t: t, stock: serve("stock", ""), ours: serve("podptr", stanza), seen: map[string]int{}}
}

// exchange is one query, and both servers' replies.
type exchange struct {
	client             probe.Client
	query, stock, ours *dns.Msg
}

// compare asks many queries at a time, since some may be held for seconds, and judges each pair of replies.
func (p *pair) compare(w world, r *rand.Rand) {
	exchanges := make([]exchange, queriesPerCorefile)
	var group errgroup.Group
	group.SetLimit(40)
	for i := range exchanges {
		e := &exchanges[i]
		// With more over TCP, closed connections would use up the clients' ports.
		e.query, e.client = w.query(r), probe.Client{From: pick(r, clientAddr, clientAddr, blockedAddr), TCP: r.IntN(4) == 0}
		group.Go(func() (err error) {
			if e.stock, err = e.ask(p.stock); err == nil {
				e.ours, err = e.ask(p.ours)
			}
			return err
		})
	}
	rig.Check(p.t, group.Wait())
	for _, e := range exchanges {
		kind, ok := p.judge(e)
		if !ok {
			p.t.Fatalf("%s: wrong reply to %+v\nstock:\n%s\npodptr:\n%s", kind, e.client, e.stock, e.ours)
		}
		p.seen[kind]++
	}
}

func (e exchange) ask(d *lab.CoreDNS) (*dns.Msg, error) {
	e.client.Server = d.Addr
	reply, err := e.client.Exchange(e.query)
	if err != nil {
		return nil, fmt.Errorf("%+v, %v: %w", e.client, e.query.Question, err)
	}
	return reply, nil
}

// judge names the kind of an exchange, and reports whether podptr's reply is right. That is stock's,
// but for the differences here, which docs/behaviour.md describes.
func (p *pair) judge(e exchange) (kind string, ok bool) {
	q := e.query.Question[0]
	name := strings.ToLower(q.Name)
	reachesPodptr := q.Qclass == dns.ClassINET && (p.name != "acl" || e.client.From != blockedAddr)
	addrs := p.publishedAddrs(name, e.client.From)
	ofType := slices.DeleteFunc(slices.Clone(addrs), func(addr string) bool { return addressTypes[family(addr)] != q.Qtype })
	same := func(stock, ours *dns.Msg) bool { return canonical(stock, p.stock.Addr) == canonical(ours, p.ours.Addr) }

	switch {
	case !reachesPodptr:
	case p.replaced[name] && q.Qtype == dns.TypePTR && len(e.stock.Answer) > 0:
		return "replaced member's PTR", same(e.stock, e.ours)
	case p.replaced[name] && same(e.stock, e.ours):
		// Stock has no name for the address. podptr drops its old answer if stock has that name
		// elsewhere, and otherwise keeps it, which the cases below check.
	case p.members.names[name] != "" && q.Qtype == dns.TypePTR && len(e.stock.Answer) == 0:
		return "member PTR that stock lacks", e.ours.Authoritative && slices.Equal(data(e.ours, q.Qtype), []string{p.members.names[name]})
	case p.members.names[name] != "" && q.Qtype == dns.TypePTR && !slices.Equal(data(e.stock, q.Qtype), []string{p.members.names[name]}):
		return "member PTR among others", amongOthers(data(e.ours, q.Qtype), p.members.names[name], data(e.stock, q.Qtype))
	case p.members.names[name] != "" && q.Qtype == dns.TypePTR:
		return "member PTR", same(capTTLs(e.stock), capTTLs(e.ours))
	case len(ofType) > 0:
		return "member " + dns.TypeToString[q.Qtype], slices.Equal(data(e.ours, q.Qtype), ofType) && same(capTTLs(e.stock), capTTLs(e.ours))
	case (p.members.names[name] != "" || len(addrs) > 0) && len(e.stock.Answer) == 0:
		noData := e.stock.Copy()
		noData.Rcode = dns.RcodeSuccess
		return "member NODATA", same(noData, e.ours)
	case p.mayHold[name] && q.Qtype == dns.TypePTR:
		shortLived := capTTLs(e.stock)
		shortLived.Ns = nil
		return "short-lived", same(shortLived, e.ours)
	}
	return kindOf(name, e.stock), same(e.stock, e.ours)
}

// publishedAddrs returns the addresses of the member that name stands for, if its Service publishes them.
func (p *pair) publishedAddrs(name, client string) []string {
	suffixes := []string{domain}
	if p.name != "autopath" || client == clientAddr { // autopath knows the search path of pods alone
		suffixes = append(suffixes, p.searchSuffix)
	}
	for _, suffix := range suffixes {
		if member, ok := strings.CutSuffix(name, suffix); ok && p.members.published[member] != nil {
			return p.members.published[member]
		}
	}
	return nil
}

func (p *pair) compareTransfers() {
	zone := func(server string) string {
		envelopes, err := new(dns.Transfer).In(new(dns.Msg).SetAxfr("cluster.local."), net.JoinHostPort(server, "53"))
		if err != nil {
			p.t.Fatal(err)
		}
		var all dns.Msg
		for e := range envelopes {
			if e.Error != nil {
				p.t.Fatal(e.Error)
			}
			all.Answer = append(all.Answer, e.RR...)
		}
		p.seen["transfer"] = len(all.Answer)
		return canonical(&all, server)
	}
	if want, got := zone(p.stock.Addr), zone(p.ours.Addr); got != want {
		p.t.Errorf("stock:\n%s\npodptr:\n%s", want, got)
	}
}
