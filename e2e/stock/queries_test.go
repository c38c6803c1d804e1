package stock

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/internal/membership"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

const domain = ".svc.cluster.local."

// world is the cluster as the API has it.
type world struct {
	pods     []corev1.Pod
	services []corev1.Service
}

func reverse(addr string) string { return probe.PTR(addr).Question[0].Name }

// members returns the answer for each member's reverse name, and the set of published members'
// names without the domain, among the Services that visible accepts.
func (w world) members(visible func(*corev1.Service) bool) (pointers map[string]string, published map[string]bool) {
	pointers, published = map[string]string{}, map[string]bool{}
	for _, pod := range w.pods {
		for _, svc := range w.services {
			if membership.Check(&pod, &svc) != membership.Member || !visible(&svc) {
				continue
			}
			name := pod.Spec.Hostname + "." + svc.Name + "." + svc.Namespace
			published[name] = svc.Spec.PublishNotReadyAddresses
			for _, addr := range pod.Status.PodIPs {
				pointers[reverse(addr.IP)] = name + domain
			}
		}
	}
	return pointers, published
}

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
		{Name: reverse(pick(r, "192.0.2.7", "192.0.2.8", "2001:db8::1", fmt.Sprint("10.250.200.", r.IntN(256)))), Qtype: dns.TypePTR},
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
