package podptr

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/coredns/plugin/test"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

// These tests show that podptr keeps what the other plugins answer, and hides what they hide.

// hostsWith is a hosts directive with one line.
func hostsWith(line string) string {
	return "hosts " + os.DevNull + " {\n" + line + "\n reload 0\n fallthrough\n}"
}

func TestOtherPluginsAnswers(t *testing.T) {
	const ptr, a, own, seed = dns.TypePTR, dns.TypeA, "etcd-0.etcd.db", "seed.example.org."
	etcd, clients := fixture.Headless("db", "etcd"), fixture.Service("db", "clients", "10.96.0.7")
	etcd.Spec.Ports = []corev1.ServicePort{{Port: 2380}}
	member := fixture.Member("db", "etcd", "etcd-0", peer)
	handMade := fixture.Slice(etcd, fixture.Member("db", "etcd", "etcd-0", "192.0.2.9"))
	handMade.Name, handMade.Endpoints[0].TargetRef = "hand-made", nil
	lost := fixture.With(member.DeepCopy(), fixture.OnLostNode)
	older := fixture.With(fixture.Pod("web", "older", peer), func(p *corev1.Pod) { p.CreationTimestamp.Time = time.Unix(1, 0) })
	// The member shares its name with another, whose pod has a namesake elsewhere that still shows the member's address.
	twin := fixture.With(fixture.Member("db", "etcd", "twin", unassigned), func(p *corev1.Pod) { p.Spec.Hostname = "etcd-0" })
	namesake := fixture.With(fixture.Member("web", "etcd", "twin", peer), func(p *corev1.Pod) { p.CreationTimestamp.Time = time.Unix(1, 0) })
	named := func(name string, delay time.Duration) upstream { return upstream{map[string]string{peer: name}, delay} }
	type objects = []fakeapi.Object
	for name, tc := range map[string]struct {
		spec  blockSpec
		more  objects
		qname string
		qtype uint16
		want  string
	}{
		"only its own Service": {blockSpec{}, objects{fixture.Slice(etcd, member)}, peer, ptr, ptrTo(own)},
		"another Service":      {blockSpec{}, objects{clients, fixture.Slice(clients, member)}, peer, ptr, ptrTo(own, "10-244-0-2.clients.db", own)},
		"endpoint_pod_names": {
			blockSpec{kubernetes: "endpoint_pod_names"}, objects{clients, fixture.Slice(clients, member)}, peer, ptr, ptrTo(own, "etcd-0.clients.db", own),
		},
		"a hosts PTR":      {blockSpec{between: []string{hostsWith(peer + " " + seed)}}, nil, peer, ptr, ptrTo(seed, own, seed)},
		"two hosts PTRs":   {blockSpec{between: []string{hostsWith(peer + " a.test b.test")}}, nil, peer, ptr, ptrTo("a.test.", "b.test.", own, "b.test.")},
		"a hosts address":  {blockSpec{between: []string{hostsWith("192.0.2.1 " + etcd0)}}, nil, etcd0, a, "NOERROR aa 3600 A 192.0.2.1 |"},
		"hosts for others": {blockSpec{between: []string{hostsWith("192.0.2.1 " + seed)}}, nil, etcd0, a, "NOERROR aa 5 A " + peer + " |"},
		"a template PTR": {
			blockSpec{between: []string{"template IN PTR in-addr.arpa {\n answer \"{{ .Name }} 2 IN PTR " + seed + "\"\n}"}}, nil, peer, ptr, pointers(2, seed, own, seed),
		},
		"template hides the address": {blockSpec{between: []string{"template ANY ANY in-addr.arpa {\n rcode NXDOMAIN\n}"}}, nil, peer, ptr, "NXDOMAIN aa |"},
		"template hides the name":    {blockSpec{between: []string{"template ANY ANY db.svc.cluster.local {\n rcode NXDOMAIN\n}"}}, nil, etcd0, a, "NXDOMAIN aa |"},
		"and its other types":        {blockSpec{between: []string{"template ANY ANY db.svc.cluster.local {\n rcode NXDOMAIN\n}"}}, nil, etcd0, dns.TypeTXT, "NXDOMAIN aa |"},
		"the upstream's PTR":         {blockSpec{upstream: named(seed, 200*time.Millisecond)}, nil, peer, ptr, ptrTo(own, seed, own)},
		"kubernetes has the address": {blockSpec{upstream: named(seed, 0)}, objects{fixture.Slice(etcd, member)}, peer, ptr, ptrTo(own)},
		"a hand-made endpoint":       {blockSpec{}, objects{handMade}, etcd0, a, "NOERROR aa 5 A " + peer + " 5 A 192.0.2.9 |"},
		"a pod's namesake": {
			blockSpec{}, objects{fixture.Slice(etcd, member, twin), fixture.Headless("web", "etcd"), namesake}, etcd0, a, "NOERROR aa 5 A " + peer + " 5 A " + unassigned + " |",
		},
		"header": {blockSpec{between: []string{"header {\n response set ra\n}"}}, nil, etcd0, a, "NOERROR aa ra 5 A " + peer + " |"},

		"kubernetes has ttl 0":     {blockSpec{kubernetes: "ttl 0"}, nil, etcd0, a, "NOERROR aa 0 A " + peer + " |"},
		"kubernetes has ttl 30":    {blockSpec{kubernetes: "ttl 30"}, nil, peer, ptr, ptrTo(own)},
		"podptr has its own ttl":   {blockSpec{podptr: "podptr { ttl 5 }", kubernetes: "ttl 0"}, objects{fixture.Slice(etcd, member)}, peer, ptr, ptrTo(own)},
		"noendpoints, PTR":         {blockSpec{kubernetes: "noendpoints"}, nil, peer, ptr, passed},
		"noendpoints, A":           {blockSpec{kubernetes: "noendpoints"}, nil, etcd0, a, "NXDOMAIN aa | 5 SOA"},
		"noendpoints, namespaces":  {blockSpec{podptr: "podptr { namespaces db }", kubernetes: "noendpoints"}, nil, peer, ptr, ptrTo(own)},
		"lost node, a VM":          {blockSpec{upstream: named(vm, time.Second)}, objects{lost}, peer, ptr, "NOERROR ra 30 PTR " + vm + " |"},
		"lost node, an older pod":  {blockSpec{}, objects{lost, older}, peer, ptr, passed},
		"lost node, nobody else":   {blockSpec{}, objects{lost}, peer, ptr, ptrTo(own)},
		"lost node, made-up names": {blockSpec{upstream: named("ip-10-244-0-2.test.", 0)}, objects{lost}, peer, ptr, ptrTo("ip-10-244-0-2.test.", own, "ip-10-244-0-2.test.")},
	} {
		inBubble(t, name, func(t *testing.T) {
			api := fakeapi.New(fixture.Namespace("db"), etcd.DeepCopy(), member.DeepCopy())
			for _, obj := range tc.more {
				api.Apply(obj.DeepCopyObject().(fakeapi.Object))
			}
			if tc.spec.podptr == "" {
				tc.spec.podptr = "podptr"
			}
			startBlock(t, api, tc.spec).want(tc.qname, tc.qtype, tc.want)
			time.Sleep(time.Second) // for the upstream
		})
	}
}

// dnssecWithKey returns a dnssec directive for a zone, and its key.
func dnssecWithKey(t *testing.T, zone string) (string, *dns.DNSKEY) {
	key := &dns.DNSKEY{Hdr: dns.RR_Header{Name: zone, Rrtype: dns.TypeDNSKEY, Class: dns.ClassINET}, Flags: 257, Protocol: 3, Algorithm: dns.ECDSAP256SHA256}
	private, err := key.Generate(256)
	must(t, err)
	base := filepath.Join(t.TempDir(), "K")
	must(t, os.WriteFile(base+".key", []byte(key.String()), 0o600))
	must(t, os.WriteFile(base+".private", []byte(key.PrivateKeyString(private)), 0o600))
	return fmt.Sprintf("dnssec %s {\n key file %s\n}", zone, base), key
}

func TestAnswersAreSigned(t *testing.T) {
	for zone, req := range map[string]*dns.Msg{"cluster.local.": query(etcd0, dns.TypeA), "in-addr.arpa.": query(peer, dns.TypePTR)} {
		inBubble(t, zone, func(t *testing.T) {
			directive, key := dnssecWithKey(t, zone)
			spec := blockSpec{podptr: "podptr", between: []string{directive}, upstream: upstream{names: map[string]string{peer: vm}}}
			reply := startBlock(t, fakeapi.New(etcdObjects()...), spec).exchange(&udpClient{addr: stranger}, req.SetEdns0(1232, true))
			last := len(reply.Answer) - 1
			signature, ok := reply.Answer[last].(*dns.RRSIG)
			if !ok || !strings.Contains(reply.Answer[0].String(), "etcd-0") {
				t.Fatalf("got %v", reply)
			}
			must(t, signature.Verify(key, reply.Answer[:last]))
		})
	}
}

func TestTheUpstreamsSignaturesStayValid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		signature := test.RRSIG(reverseOf(peer) + " 30 IN RRSIG PTR 13 6 30 20300101000000 20000101000000 1 arpa. AAAA")
		r.nextReplies(dns.RcodeSuccess, test.PTR(reverseOf(peer)+" 30 IN PTR "+vm), signature)
		r.want(peer, dns.TypePTR, "NOERROR ra 30 PTR "+vm+" 30 RRSIG 12 | 30 SOA")

		denial := &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeNameError}, Ns: []dns.RR{test.SOA("arpa. 30 IN SOA a. b. 1 1 1 1 30"), signature}}
		nameExists(denial)
		if shortLived(denial, 5); summary(denial) != "NXDOMAIN | 5 SOA 5 RRSIG" {
			t.Errorf("a signed denial became %q", summary(denial))
		}
	})
}

func TestAddedNamesTruncateNoReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, member := fakeapi.New(etcdObjects()...), fixture.Member("db", "etcd", "etcd-0", peer)
		with, without := startBlock(t, api, blockSpec{podptr: "podptr"}), startBlock(t, api, blockSpec{})
		var yielded bool
		for i := range 20 {
			api.Apply(fixture.Slice(fixture.Headless("db", fmt.Sprint("service-", i)), member))
			synctest.Wait()
			ours, theirs := with.exchange(&udpClient{addr: stranger}, query(peer, dns.TypePTR)), without.exchange(&udpClient{addr: stranger}, query(peer, dns.TypePTR))
			if ours.Truncated != theirs.Truncated {
				t.Errorf("with %d Services, got %s", i+1, summary(ours))
			}
			yielded = yielded || !ours.Truncated && !slices.Contains(data(ours), etcd0)
		}
		if !yielded {
			t.Error("no reply came near the limit")
		}
	})
}
