package fakecluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube/mounts"
)

func (w *World) dial(_ context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	image := pod.Spec.Containers[0].Image
	switch {
	case w.NoPortForward || pod.Namespace == w.NoPortForwardIn:
		return nil, errors.New("port-forward: no route to the node")
	case image == MissingImage || image == CrashingImage:
		return nil, errors.New("port-forward: connection refused")
	}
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
	switch q := query.Question[0]; {
	case q.Qtype != dns.TypeNSEC3:
	case pod.Namespace != namespace && w.NodesAskClusterDNS:
		w.atCluster.Add(1)
	case pod.Namespace == namespace && w.forwardsToStandalone(pod, q.Name):
		w.atStandalone.Add(1)
	}
	reply := new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	for _, svc := range must(w.API.CoreV1().Services("").List(context.Background(), metav1.ListOptions{})).Items {
		name := svc.Name + "." + svc.Namespace + ".svc.cluster.local."
		reverse, _ := dns.ReverseAddr(svc.Spec.ClusterIP)
		if record, ok := map[string]string{name: " A " + svc.Spec.ClusterIP, reverse: " PTR " + name}[query.Question[0].Name]; ok && image != DeafImage {
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{must(dns.NewRR(query.Question[0].Name + record))}
		}
	}
	_ = c.WriteMsg(reply)
}

// forwardsToStandalone goes by the pod's Corefile, for a name below that of an address.
func (w *World) forwardsToStandalone(pod *corev1.Pod, name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, name, _ = strings.Cut(name, ".")
	if !w.NotReloaded {
		addr, _ := arpa.ParseAddr(name)
		source := clusterdns.ReadSource(context.Background(), w.API, &corev1.Service{ObjectMeta: pod.ObjectMeta}, &pod.Spec)
		source.ReadImports(context.Background(), mounts.NewReader(w.API.CoreV1(), pod.Namespace))
		w.forwards[name] = source.Whole != nil && slices.Contains(source.Whole.ReverseRoute(addr).Upstreams, StandaloneIP)
	}
	return w.forwards[name]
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
	const queries = "coredns_dns_requests_total{type=%q} %d\n"
	switch pod.Name {
	case "podptr-0":
		if w.Traffic {
			w.traffic.Add(1)
		}
		body += fmt.Sprintf(queries, "NSEC3", w.atStandalone.Load()) + fmt.Sprintf(queries, "PTR", w.traffic.Load())
	case "coredns-0":
		body += fmt.Sprintf(queries, "NSEC3", w.atCluster.Load())
	}
	body += fmt.Sprintf("coredns_reload_failed_total %d\n", w.FailedReloads)
	_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n"+body)
}
