package stock

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

const domain = ".svc.cluster.local."

// unusedAddr is near the pods, and no pod has it.
func unusedAddr(n int) string { return fmt.Sprint("10.250.200.", n) }

// query draws from the record kinds of the Kubernetes DNS specification, and from names around them.
// Most have their natural type.
func (w world) query(r *rand.Rand) *dns.Msg {
	pod, svc := pick(r, w.pods...), pick(r, w.services...)
	addr, service := pick(r, pod.Status.PodIPs...).IP, svc.Name+"."+svc.Namespace
	dashed, address := strings.NewReplacer(".", "-", ":", "-").Replace(addr), pick(r, dns.TypeA, dns.TypeAAAA)
	own := pod.Labels["app"] + "." + pod.Namespace
	if pod.Labels["app"] == "" {
		own = pod.Spec.Subdomain + "." + pod.Namespace
	}
	host := "plain-0." + service
	if pod.Spec.Hostname != "" {
		host = pod.Spec.Hostname + "." + own
	}
	clusterIP := pick(r, slices.DeleteFunc(append([]string{"10.96.0.1"}, svc.Spec.ClusterIPs...), func(ip string) bool { return ip == "None" })...)

	q := pick(r, []dns.Question{
		{Name: service + domain, Qtype: address},
		{Name: service + domain, Qtype: dns.TypeSRV},
		{Name: "_peer._tcp." + service + domain, Qtype: dns.TypeSRV},
		{Name: host + domain, Qtype: address},
		{Name: host + domain, Qtype: address},
		{Name: dashed + "." + strings.TrimPrefix(own, ".") + domain, Qtype: address},
		{Name: dashed + "." + pod.Namespace + ".pod.cluster.local.", Qtype: address},
		{Name: reverse(addr), Qtype: dns.TypePTR},
		{Name: reverse(addr), Qtype: dns.TypePTR},
		{Name: reverse(clusterIP), Qtype: dns.TypePTR},
		{Name: reverse(pick(r, "192.0.2.7", "192.0.2.8", "2001:db8::1", unusedAddr(r.IntN(256)))), Qtype: dns.TypePTR},
		{Name: pick(r, reverse(addr)[strings.Index(reverse(addr), ".")+1:], "0"+reverse(addr), "x."+reverse(addr), "in-addr.arpa."), Qtype: dns.TypePTR},
		{Name: "dns-version.cluster.local.", Qtype: dns.TypeTXT},
		{Name: pick(r, "cluster.local.", svc.Namespace+domain, "ns.dns.cluster.local.", "."), Qtype: pick(r, dns.TypeSOA, dns.TypeNS, dns.TypeA)},
		{Name: pick(r, service, host, "example.org") + ".shown-a" + domain, Qtype: address}, // for autopath
		{Name: pick(r, service, host) + ".corp.example.", Qtype: address},                   // for rewrite
		{Name: pick(r, "x."+host+domain, "nobody."+service+domain, "www.example.org."), Qtype: address},
	}...)
	if r.IntN(4) == 0 {
		q.Qtype = pick(r, dns.TypeA, dns.TypeAAAA, dns.TypePTR, dns.TypeSRV, dns.TypeTXT, dns.TypeCNAME, dns.TypeMX, dns.TypeNS, dns.TypeSOA, dns.TypeHTTPS, dns.TypeANY)
	}
	if r.IntN(5) == 0 {
		q.Name = strings.ToUpper(q.Name)
	}
	m := new(dns.Msg).SetQuestion(q.Name, q.Qtype)
	if r.IntN(50) == 0 {
		m.Question[0].Qclass = dns.ClassCHAOS
	}
	if r.IntN(2) == 0 {
		m.SetEdns0(pick[uint16](r, 512, 1232, 4096), r.IntN(2) == 0)
	}
	return m
}
