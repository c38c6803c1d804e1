package fakecluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/coredns/coredns/plugin/pkg/dnsutil"
	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (w *World) dial(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	image := pod.Spec.Containers[0].Image
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case w.NoPortForward || pod.Namespace == w.NoPortForwardIn:
		return nil, errors.New("port-forward: no route to the node")
	case image == MissingImage || image == CrashingImage:
		return nil, errors.New("port-forward: connection refused")
	}
	time.Sleep(w.DialTime)
	near, far := net.Pipe()
	serve := w.serveMetrics
	if port == 53 {
		serve = w.serveDNS
	}
	go func() {
		defer far.Close()
		serve(far, pod)
	}()
	return near, nil
}

func (w *World) serveDNS(conn net.Conn, pod *corev1.Pod) {
	image := pod.Spec.Containers[0].Image
	c := &dns.Conn{Conn: conn}
	query, err := c.ReadMsg()
	if err != nil {
		return
	}
	w.count(pod, query.Question[0])
	reply := new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	if query.Question[0].Qtype == dns.TypeA && w.hasNoUpstream(pod) {
		_ = c.WriteMsg(reply)
		return
	}
	for _, svc := range must(w.API.CoreV1().Services("").List(context.Background(), metav1.ListOptions{})).Items {
		name := svc.Name + "." + svc.Namespace + ".svc.cluster.local."
		reverse, _ := dns.ReverseAddr(svc.Spec.ClusterIP)
		if record, ok := map[string]string{name: " A " + svc.Spec.ClusterIP, reverse: " PTR " + name}[query.Question[0].Name]; ok && image != DeafImage {
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{must(dns.NewRR(query.Question[0].Name + record))}
		}
	}
	_ = c.WriteMsg(reply)
}

// hasNoUpstream reports whether pod is a standalone's, and its only upstream is a cluster DNS without pods.
func (w *World) hasNoUpstream(pod *corev1.Pod) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if pod.Namespace == namespace || w.Serving() > 0 {
		return false
	}
	cm, err := w.API.CoreV1().ConfigMaps(pod.Namespace).Get(context.Background(), pod.Spec.Volumes[0].ConfigMap.Name, metav1.GetOptions{})
	return err == nil && strings.Contains(cm.Data["Corefile"], "forward . "+ClusterDNSIP+" {")
}

// count adds a query to the metrics of the pod that was asked, and of the one to which that passes it on.
func (w *World) count(pod *corev1.Pod, q dns.Question) {
	w.mu.Lock()
	defer w.mu.Unlock()
	qtype := dns.TypeToString[q.Qtype]
	_, parent, _ := strings.Cut(q.Name, ".") // a probe's name is below that of an address
	addr, _ := netip.ParseAddr(dnsutil.ExtractAddressFromReverse(parent))
	atStandalone, atClusterDNS := pod.Namespace != namespace, pod.Namespace == namespace
	if atStandalone && w.NodesAskClusterDNS && addr.IsValid() {
		atClusterDNS = true
	} else if atClusterDNS && slices.ContainsFunc(w.Forwarded, func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(addr) }) {
		atStandalone = true
	}
	if atStandalone {
		w.queries["podptr-0"][qtype]++
	}
	if atClusterDNS {
		w.queries["coredns-0"][qtype]++
	}
}

func (w *World) serveMetrics(conn net.Conn, pod *corev1.Pod) {
	image := pod.Spec.Containers[0].Image
	if _, err := http.ReadRequest(bufio.NewReader(conn)); err != nil {
		return
	}
	body := `coredns_build_info{revision="abc",version="1.12.1"} 1` + "\n"
	if image != StockImage {
		body = `coredns_build_info{revision="v1.15.0-podptr.9",version="1.15.0"} 1` + "\n" + `coredns_plugin_enabled{name="podptr"} 1` + "\n"
		body += `coredns_podptr_waits_total{outcome="member"} 4` + "\n" + `coredns_podptr_waits_total{outcome="timeout"} 0` + "\n"
		for gauge, value := range map[string]int{"synced": 1, "watch_healthy": 1, "members": 7} {
			if image == UnsyncedImage {
				value = 0
			}
			body += fmt.Sprintf("# TYPE coredns_podptr_%[1]s gauge\ncoredns_podptr_%[1]s %d\n", gauge, value)
		}
	}
	w.mu.Lock()
	if w.Traffic {
		w.queries["podptr-0"]["PTR"]++
	}
	for qtype, count := range w.queries[pod.Name] {
		body += fmt.Sprintf("coredns_dns_requests_total{type=%q} %d\n", qtype, count)
	}
	w.mu.Unlock()
	body += fmt.Sprintf("coredns_reload_failed_total %d\n", w.FailedReloads)
	_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n"+body)
}
