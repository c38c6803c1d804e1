package podptr

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/test"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	etcd0 = "etcd-0.etcd.db.svc.cluster.local."
	etcd1 = "etcd-1.etcd.db.svc.cluster.local."
)

func terminating(p *corev1.Pod) {
	p.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Minute)))
}

func answerObjects() []fakeapi.Object {
	older := func(p *corev1.Pod) { p.CreationTimestamp.Time = time.Now().Add(-time.Hour) }
	return []fakeapi.Object{
		fixture.Headless("db", "etcd"),
		fixture.With(fixture.Member("db", "etcd", "etcd-0", "10.244.0.2", "fd00::2"), fixture.OnNode("192.168.0.1")),
		fixture.Member("db", "etcd", "v4-only", "10.244.0.3"),
		fixture.With(fixture.Member("db", "etcd", "leaving", "10.244.0.4"), terminating),
		fixture.With(fixture.Member("db", "etcd", "replaced", "10.244.0.5"), older),
		fixture.Pod("web", "successor", "10.244.0.5"),
		fixture.With(fixture.Member("db", "etcd", "rebooted", "10.244.0.8"), older),
		fixture.Member("db", "etcd", "younger", "10.244.0.8"),
		fixture.With(fixture.Member("db", "etcd", "stopped", "10.244.0.8"), terminating),
		fixture.With(fixture.Pod("web", "no-member", "10.244.0.8"), older),
		fixture.Member("db", "etcd", "claims-node", "192.168.0.1"),
		fixture.Member("db", "etcd", "claims-service", "10.96.0.1"),
		fixture.Service("default", "kubernetes", "10.96.0.1"),
		fixture.With(fixture.Member("db", "etcd", "twin-a", "10.244.0.7"), func(p *corev1.Pod) { p.Spec.Hostname = "twin" }),
		fixture.With(fixture.Member("db", "etcd", "twin-b", "10.244.0.6"), func(p *corev1.Pod) { p.Spec.Hostname = "twin" }),

		fixture.With(fixture.Headless("db", "quiet"), func(s *corev1.Service) { s.Spec.PublishNotReadyAddresses = false }),
		fixture.Member("db", "quiet", "q-0", "10.244.1.2"),
		fixture.With(fixture.Headless("web", "single"), func(s *corev1.Service) { s.Spec.IPFamilies = s.Spec.IPFamilies[:1] }),
		fixture.Member("web", "single", "s-0", "10.244.200.2", "fd00::22"),
	}
}

func TestAnswers(t *testing.T) {
	const ptr, a, aaaa = dns.TypePTR, dns.TypeA, dns.TypeAAAA
	for name, tc := range map[string]struct {
		stanza, qname string
		qtype         uint16
		want          string
	}{
		"IPv4":                     {"", "10.244.0.2", ptr, ptrTo("etcd-0.etcd.db")},
		"IPv6":                     {"", "fd00::2", ptr, ptrTo("etcd-0.etcd.db")},
		"terminating":              {"", "10.244.0.4", ptr, ptrTo("leaving.etcd.db")},
		"unpublished Service":      {"", "10.244.1.2", ptr, ptrTo("q-0.quiet.db")},
		"family not the Service's": {"", "fd00::22", ptr, ptrTo("s-0.single.web")},
		"two live claims":          {"", "10.244.0.8", ptr, ptrTo("younger.etcd.db", "rebooted.etcd.db", "younger.etcd.db")},
		"taken by a non-member":    {"", "10.244.0.5", ptr, passed},
		"node's address":           {"", "192.168.0.1", ptr, passed},
		"cluster IP":               {"", "10.96.0.1", ptr, passed},
		"unknown address":          {"", "10.244.0.99", ptr, passed},
		"partial name":             {"", "0.244.10.in-addr.arpa.", ptr, passed},
		"malformed name":           {"", "02.0.244.10.in-addr.arpa.", ptr, passed},
		"root":                     {"", ".", dns.TypeNS, passed},
		"other type, reverse":      {"", "10.244.0.2", dns.TypeTXT, noData},
		"ANY":                      {"", "10.244.0.2", dns.TypeANY, noData},
		"AXFR":                     {"", "10.244.0.2", dns.TypeAXFR, passed},
		"IXFR":                     {"", etcd0, dns.TypeIXFR, passed},

		"A":                         {"", etcd0, a, "NOERROR aa 5 A 10.244.0.2 |"},
		"AAAA":                      {"", etcd0, aaaa, "NOERROR aa 5 AAAA fd00::2 |"},
		"shared name":               {"", "twin.etcd.db.svc.cluster.local.", a, "NOERROR aa 5 A 10.244.0.6 5 A 10.244.0.7 |"},
		"family the pod lacks":      {"", "v4-only.etcd.db.svc.cluster.local.", aaaa, noData},
		"family the Service lacks":  {"", "s-0.single.web.svc.cluster.local.", aaaa, noData},
		"other type, forward":       {"", etcd0, dns.TypeSRV, noData},
		"the older of two claims":   {"", "rebooted.etcd.db.svc.cluster.local.", a, "NOERROR aa 5 A 10.244.0.8 |"},
		"name that lost its claim":  {"", "replaced.etcd.db.svc.cluster.local.", a, passed},
		"Service's name":            {"", "etcd.db.svc.cluster.local.", a, passed},
		"below a member":            {"", "x." + etcd0, a, passed},
		"escaped dot":               {"", `etcd-0\.etcd.db.svc.cluster.local.`, a, passed},
		"other domain":              {"", "etcd-0.etcd.db.svc.example.org.", a, passed},
		"A, unpublished":            {"", "q-0.quiet.db.svc.cluster.local.", a, passed},
		"other type, unpublished":   {"", "q-0.quiet.db.svc.cluster.local.", dns.TypeTXT, passed},
		"addresses all":             {"{ addresses all }", "q-0.quiet.db.svc.cluster.local.", a, "NOERROR aa 5 A 10.244.1.2 |"},
		"addresses none":            {"{ addresses none }", etcd0, a, passed},
		"addresses none keeps PTRs": {"{ addresses none }", "10.244.0.2", ptr, ptrTo("etcd-0.etcd.db")},

		"ttl":                     {"{ ttl 0 }", "10.244.0.2", ptr, "NOERROR aa 0 PTR " + etcd0 + " |"},
		"inside a /17":            {"10.244.0.0/17", "10.244.0.2", ptr, ptrTo("etcd-0.etcd.db")},
		"outside a /17":           {"10.244.0.0/17", "10.244.200.2", ptr, passed},
		"A outside a /17":         {"10.244.0.0/17", "s-0.single.web.svc.cluster.local.", a, passed},
		"other family's zone":     {"in-addr.arpa", "fd00::2", ptr, passed},
		"in namespaces":           {"{ namespaces db }", "10.244.0.2", ptr, ptrTo("etcd-0.etcd.db")},
		"not in namespaces":       {"{ namespaces db }", "10.244.200.2", ptr, passed},
		"in a pattern":            {"{ namespaces d? }", "10.244.0.2", ptr, ptrTo("etcd-0.etcd.db")},
		"not in a pattern":        {"{ namespaces d? }", "10.244.200.2", ptr, passed},
		"excluded by a pattern":   {"{ exclude */etcd }", "10.244.0.2", ptr, passed},
		"alias by a pattern":      {"{ alias svc */etcd }", "10.244.0.2", ptr, ptrTo(etcd0, "etcd-0.etcd.db.svc.", etcd0)},
		"excluded namespace":      {"{ exclude db }", etcd0, a, passed},
		"excluded Service":        {"{ exclude db/etcd }", "10.244.0.2", ptr, passed},
		"beside an excluded one":  {"{ exclude db/etcd }", "10.244.1.2", ptr, ptrTo("q-0.quiet.db")},
		"alias for another scope": {"{ alias svc web db/quiet }", "10.244.0.2", ptr, ptrTo("etcd-0.etcd.db")},
		"alias has no address":    {"{ alias svc db }", "etcd-0.etcd.db.svc.", a, passed},
		"aliases, each once": {
			"{\n alias service db/etcd\n alias svc db db/etcd\n alias namespace db\n alias svc db\n}", "10.244.0.2", ptr,
			ptrTo(etcd0, "etcd-0.etcd.db.svc.", "etcd-0.etcd.db.", "etcd-0.etcd.", etcd0),
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			newRig(t, "podptr "+tc.stanza, answerObjects()...).want(tc.qname, tc.qtype, tc.want)
		})
	}
}

func TestAnswerKeepsTheQuestionsCase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "podptr", answerObjects()...)
		for name, qtype := range map[string]uint16{"2.0.244.10.In-Addr.ARPA.": dns.TypePTR, "ETCD-0.Etcd.dB.SVC.Cluster.Local.": dns.TypeA} {
			before := testutil.ToFloat64(answered[qtype])
			m := r.exchange(t.Context(), &test.ResponseWriter{}, query(name, qtype))
			if len(m.Answer) != 1 || m.Answer[0].Header().Name != name {
				t.Errorf("%s: got %v", name, m.Answer)
			}
			if got := testutil.ToFloat64(answered[qtype]) - before; got != 1 {
				t.Errorf("%s: counted %v answers, want 1", name, got)
			}
		}
	})
}

func TestOtherMessagesArePassedOn(t *testing.T) {
	for name, change := range map[string]func(*dns.Msg){
		"class CH":      func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS },
		"NOTIFY":        func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify },
		"no question":   func(m *dns.Msg) { m.Question = nil },
		"two questions": func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) },
	} {
		inBubble(t, name, func(t *testing.T) {
			req := fixture.With(query("10.244.0.2", dns.TypePTR), change)
			if got := summary(newRig(t, "podptr", answerObjects()...).exchange(t.Context(), &test.ResponseWriter{}, req)); got != passed {
				t.Errorf("got %q, want %q", got, passed)
			}
		})
	}
}

func TestNothingIsAnsweredBeforeSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Listed, so the index holds the member, but never watched.
		api := fakeapi.New(answerObjects()...)
		api.SetFaults(fakeapi.Faults{Forbid: "watch pods"})
		r := startRig(t, "podptr", api)
		synctest.Wait()
		r.want("10.244.0.2", dns.TypePTR, passed)
	})
}

func TestNameLengthLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := strings.Repeat("x", 63)
		r := newRig(t, "podptr", fixture.Headless(long, long),
			fixture.Member(long, long, long[1:], "10.244.0.2"), fixture.Member(long, long, long, "10.244.0.3"))
		r.suffix = ".svc." + long[:58] + "."
		fits := long[1:] + "." + long + "." + long + r.suffix
		if n, err := dns.PackDomainName(fits, make([]byte, 300), 0, nil, false); n != 255 {
			t.Fatalf("the longest name takes %d octets, %v", n, err)
		}
		r.want("10.244.0.2", dns.TypePTR, "NOERROR aa 5 PTR "+fits+" |")
		r.want("10.244.0.3", dns.TypePTR, passed)
	})
}

func TestOnlyABareDenialBecomesNoData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "podptr", answerObjects()...)
		r.nextReplies(dns.RcodeSuccess, test.TXT(etcd0+" 60 IN TXT hello"))
		r.want(etcd0, dns.TypeTXT, "NOERROR ra 60 TXT hello | 30 SOA")
		r.nextReplies(dns.RcodeNameError, test.CNAME(etcd0+" 60 IN CNAME example.org."))
		r.want(etcd0, dns.TypeTXT, "NXDOMAIN ra 60 CNAME example.org. | 30 SOA")
		r.nextReplies(dns.RcodeServerFailure)
		r.want(etcd0, dns.TypeTXT, "SERVFAIL ra | 30 SOA")
	})
	m := &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeNameError}}
	if nameExists(m); summary(m) != "NOERROR aa |" {
		t.Errorf("without RA: got %q, want it authoritative", summary(m))
	}
}

func TestEndOfChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "podptr")
		r.next = nil
		if code, err := r.ServeDNS(t.Context(), &test.ResponseWriter{}, query("example.org.", dns.TypeA)); code != dns.RcodeServerFailure || err == nil {
			t.Errorf("got %d, %v; want SERVFAIL and an error", code, err)
		}
	})
}

var (
	notOurs = map[string]*dns.Msg{
		"external":    query("www.example.org.", dns.TypeA),
		"service":     query("kubernetes.default.svc.cluster.local.", dns.TypeA),
		"search-path": query("Example.org.default.svc.cluster.local.", dns.TypeAAAA),
		"pod-ptr":     query("10.244.0.5", dns.TypePTR),
		"foreign-ptr": query("192.0.2.1", dns.TypePTR),
		"ipv6-ptr":    query("2001:db8::1", dns.TypePTR),
	}
	silent = plugin.HandlerFunc(func(context.Context, dns.ResponseWriter, *dns.Msg) (int, error) { return dns.RcodeSuccess, nil })
)

func TestPassingOnAllocatesOnlyInNextOrFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := newRig(t, "podptr", answerObjects()...), &test.ResponseWriter{}
		r.next = silent
		for name, req := range notOurs {
			if allocs := testing.AllocsPerRun(100, func() { _, _ = r.ServeDNS(t.Context(), w, req) }); allocs > 1 {
				t.Errorf("%s: got %v allocations, want 1", name, allocs)
			}
		}
	})
}

// BenchmarkNotOurs passes queries on, beside the same step of the chain without podptr.
// Starting members that the options hide must not make that slower.
func BenchmarkNotOurs(b *testing.B) {
	run := func(b *testing.B, h plugin.Handler) {
		for name, req := range notOurs {
			b.Run(name, func(b *testing.B) {
				b.ReportAllocs()
				for ctx, w := b.Context(), (&test.ResponseWriter{}); b.Loop(); {
					_, _ = plugin.NextOrFailure("test", h, ctx, w, req)
				}
			})
		}
	}
	b.Run("stock", func(b *testing.B) { run(b, silent) })
	for _, hidden := range []int{0, 3000} {
		b.Run(fmt.Sprint(hidden, "-hidden-starts"), func(b *testing.B) {
			api := fakeapi.New(answerObjects()...)
			for i := range 15_000 {
				api.Apply(fixture.Member("db", "etcd", fmt.Sprint("m", i), fmt.Sprintf("10.1.%d.%d", i/256, i%256)))
			}
			for i := range hidden {
				namespace := fmt.Sprint("hidden-", i)
				api.Apply(fixture.Headless(namespace, "etcd"), fixture.Member(namespace, "etcd", "m"))
			}
			r := startRig(b, "podptr { namespaces db web }", api)
			r.next = silent
			eventually(b, "sync", r.shared.index.Synced)
			run(b, r.podPTR)
		})
	}
}

// BenchmarkMembers answers for a member behind two Services, and for an address that 1,000 members show.
func BenchmarkMembers(b *testing.B) {
	headless, clients := fixture.Headless("db", "pg"), fixture.Service("db", "clients", "10.96.0.9")
	member := fixture.Member("db", "pg", "pg-0", "10.1.0.1")
	api := fakeapi.New(headless, clients, member, fixture.Slice(headless, member), fixture.Slice(clients, member))
	for i := range 1000 {
		api.Apply(fixture.Member("db", "pg", fmt.Sprint("crowd-", i), "10.1.0.2"))
	}
	r := startRig(b, "podptr", api)
	eventually(b, "sync", r.shared.index.Synced)
	for name, req := range map[string]*dns.Msg{
		"ptr":         query("10.1.0.1", dns.TypePTR),
		"a":           query("pg-0.pg.db.svc.cluster.local.", dns.TypeA),
		"crowded-ptr": query("10.1.0.2", dns.TypePTR),
		"crowded-a":   query("crowd-0.pg.db.svc.cluster.local.", dns.TypeA),
	} {
		b.Run(name, func(b *testing.B) {
			ctx, w := b.Context(), &test.ResponseWriter{}
			if reply := r.exchange(ctx, w, req); len(reply.Answer) == 0 {
				b.Fatal("no answer: ", summary(reply))
			}
			b.ReportAllocs()
			for b.Loop() {
				_, _ = r.ServeDNS(ctx, w, req)
			}
		})
	}
}
