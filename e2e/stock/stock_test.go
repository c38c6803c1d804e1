// Package stock shows that whatever is not about a member gets the reply that it gets without podptr.
package stock

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var seed = flag.Uint64("seed", 1, "seed of the cluster and the queries")

const (
	queriesPerCorefile = 3000
	blockedAddr        = "10.250.255.2"
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{})
	m.Run()
}

// variant is kubeadm's Corefile with additions.
type variant struct {
	name, plugins, kubernetes string
	visible                   func(*corev1.Service) bool
	shows                     string // a kind of reply that proves the addition was at work
}

func everyService(*corev1.Service) bool { return true }
func inShown(s *corev1.Service) bool    { return strings.HasPrefix(s.Namespace, "shown") }

var variants = []variant{
	{"kubeadm", "", "", everyService, "truncated"},
	{"namespaces", "", "namespaces shown-a shown-b", inShown, "NXDOMAIN"},
	{"namespace_labels", "", "namespace_labels dns=yes", inShown, "NXDOMAIN"},
	{"labels", "", "labels dns=yes", func(s *corev1.Service) bool { return s.Labels["dns"] == "yes" }, "NXDOMAIN"},
	{"autopath", "autopath @kubernetes", "pods verified", everyService, "autopath"},
	{"rewrite", "rewrite name suffix .corp.example. " + domain + " answer auto", "", everyService, "rewrite"},
	{"acl", "acl {\n block net " + blockedAddr + "\n}", "", everyService, "REFUSED"},
	{"transfer", "transfer cluster.local {\n to *\n}", "", everyService, "transfer"},
}

func TestSameAsStock(t *testing.T) {
	cluster, err := lab.Start(t.Context(), lab.Options{Controllers: true, Family: lab.DualStack})
	g := &generator{Rand: rand.New(rand.NewPCG(*seed, 0)), t: t, cluster: cluster}
	g.check(err, lab.AddAddress(blockedAddr))
	g.generate()
	pods, podErr := cluster.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	services, serviceErr := cluster.Client.CoreV1().Services("").List(t.Context(), metav1.ListOptions{})
	g.check(podErr, serviceErr)
	t.Logf("seed %d: %d pods, %d Services", *seed, len(pods.Items), len(services.Items))

	for i, v := range variants {
		t.Run(v.name, func(t *testing.T) {
			p := pair{t: t, variant: v, seen: map[string]int{}}
			p.stock, p.ours = serve(t, cluster, v, "stock", ""), serve(t, cluster, v, "podptr", "podptr")
			p.compare(world{pods.Items, services.Items}, rand.New(rand.NewPCG(*seed, uint64(i+1))))
			if v.name == "transfer" {
				p.compareTransfers()
			}
			t.Log(p.seen)
			for _, kind := range []string{v.shows, "A", "AAAA", "PTR", "SRV", "TXT", "member PTR", "member PTR that stock lacks"} {
				if p.seen[kind] == 0 {
					t.Errorf("no reply was of the kind %q", kind)
				}
			}
		})
	}
}

func serve(t *testing.T, cluster *lab.Cluster, v variant, name, stanza string) string {
	d, err := cluster.StartDNS(t.Context(), v.name+"-"+name, lab.Corefile{Podptr: stanza + "\n" + v.plugins, Kubernetes: v.kubernetes})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Kill)
	return d.Addr
}

// pair is two servers that differ by the stanza.
type pair struct {
	variant
	t           *testing.T
	stock, ours string
	seen        map[string]int // kinds of reply
}

func (p pair) compare(w world, r *rand.Rand) {
	pointers, published := w.members(p.visible)
	for range queriesPerCorefile {
		query, client := w.query(r), probe.Client{From: pick(r, clientAddr, clientAddr, blockedAddr), TCP: r.IntN(2) == 0}
		stock, ours := p.ask(client, p.stock, query), p.ask(client, p.ours, query)
		q := query.Question[0]
		name := strings.ToLower(q.Name)
		labels := dns.SplitDomainName(name)
		reaches := q.Qclass == dns.ClassINET && (p.name != "acl" || client.From != blockedAddr)

		switch {
		case reaches && pointers[name] != "" && q.Qtype == dns.TypePTR:
			p.seen["member PTR"]++
			if len(ours.Answer) != 1 || dns.Field(ours.Answer[0], 1) != pointers[name] || !ours.Authoritative {
				p.t.Fatalf("want %s, got\n%s", pointers[name], ours)
			}
			if len(stock.Answer) == 0 {
				p.seen["member PTR that stock lacks"]++
			}
		case reaches && (pointers[name] != "" || len(labels) > 3 && published[strings.Join(labels[:3], ".")] && p.leadsToMember(labels[3:])):
			p.seen["otherwise about a member"]++
		default:
			if want, got := canonical(stock, p.stock), canonical(ours, p.ours); got != want && !p.onlyAged(stock, ours) {
				p.t.Fatalf("%+v\nstock:\n%s\npodptr:\n%s", client, want, got)
			}
			p.note(name, stock)
		}
	}
}

// leadsToMember reports whether a member's name followed by these labels reaches podptr as the member's.
func (p pair) leadsToMember(labels []string) bool {
	suffix := "." + strings.Join(labels, ".") + "."
	return suffix == domain || p.name == "rewrite" && suffix == ".corp.example." || p.name == "autopath" && suffix == ".shown-a"+domain
}

func (p pair) ask(client probe.Client, server string, query *dns.Msg) *dns.Msg {
	client.Server = server
	reply, err := client.Exchange(query)
	if err != nil {
		p.t.Fatalf("%+v, %v: %v", client, query.Question, err)
	}
	return reply
}

// onlyAged reports whether the replies are equal but for a second more spent in one cache.
func (p pair) onlyAged(stock, ours *dns.Msg) bool {
	for _, younger := range []*dns.Msg{stock, ours} {
		aged := map[*dns.Msg]*dns.Msg{stock: stock, ours: ours, younger: younger.Copy()}
		for _, rr := range slices.Concat(aged[younger].Answer, aged[younger].Ns, aged[younger].Extra) {
			if rr.Header().Rrtype != dns.TypeOPT {
				rr.Header().Ttl--
			}
		}
		if canonical(aged[stock], p.stock) == canonical(aged[ours], p.ours) {
			return true
		}
	}
	return false
}

func (p pair) note(name string, reply *dns.Msg) {
	p.seen["equal"]++
	switch {
	case reply.Truncated:
		p.seen["truncated"]++
	case len(reply.Answer) == 0:
		p.seen[dns.RcodeToString[reply.Rcode]]++
	case strings.HasSuffix(name, ".corp.example."):
		p.seen["rewrite"]++
	case len(reply.Answer) > 1 && reply.Answer[0].Header().Rrtype == dns.TypeCNAME && dns.CountLabel(name) > 5:
		p.seen["autopath"]++
	default:
		p.seen[dns.TypeToString[reply.Answer[0].Header().Rrtype]]++
	}
}

func (p pair) compareTransfers() {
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
	if want, got := zone(p.stock), zone(p.ours); got != want {
		p.t.Errorf("stock:\n%s\npodptr:\n%s", want, got)
	}
}

// canonical prints a reply without what differs between two stock servers: the order of records,
// which of them a truncated reply keeps, SOA serials, and the server's own address.
func canonical(m *dns.Msg, server string) string {
	lines := []string{m.MsgHdr.String(), fmt.Sprint(m.Question)}
	for i, section := range [][]dns.RR{m.Answer, m.Ns, m.Extra} {
		for _, rr := range section {
			rr = dns.Copy(rr)
			switch rr := rr.(type) {
			case *dns.SOA:
				rr.Serial = 0
			case *dns.A:
				if rr.A.String() == server {
					rr.A = net.IPv4zero
				}
			}
			if !m.Truncated || rr.Header().Rrtype == dns.TypeOPT {
				lines = append(lines, fmt.Sprint(i, " ", rr))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
