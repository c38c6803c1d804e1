package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/pki"
	"github.com/podptr/podptr/internal/testing/certtest"
	"github.com/podptr/podptr/internal/testing/fixture"
)

const (
	wildcard = "*.etcd.db.svc.cluster.local"
	name0    = "etcd-0.etcd.db.svc.cluster.local"
	name1    = "etcd-1.etcd.db.svc.cluster.local"
	addr0    = "10.244.0.10"
	addr1    = "10.244.0.11"
	nodeAddr = "192.168.0.5"
)

// A zone is a DNS server's records.
type zone struct {
	mu    sync.Mutex
	ptrs  map[string][]string // by address
	hosts map[string][]string // by name, without a trailing dot
}

func (z *zone) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	z.mu.Lock()
	defer z.mu.Unlock()
	q, reply := query.Question[0], new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
	for addr, names := range z.ptrs {
		if reverse, _ := dns.ReverseAddr(addr); reverse == q.Name {
			for _, name := range names {
				reply.Answer = append(reply.Answer, &dns.PTR{Hdr: header, Ptr: name + "."})
			}
		}
	}
	addrs := z.hosts[strings.TrimSuffix(strings.ToLower(q.Name), ".")]
	for _, text := range addrs {
		switch addr := netip.MustParseAddr(text); {
		case addr.Is4() && q.Qtype == dns.TypeA:
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		case addr.Is6() && q.Qtype == dns.TypeAAAA:
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	if len(reply.Answer)+len(addrs) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	_ = w.WriteMsg(reply)
}

// serve returns the address of a TCP server for z, which closes a connection after three queries.
func (z *zone) serve(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	started := make(chan struct{})
	server := &dns.Server{Listener: listener, Handler: z, MaxTCPQueries: 3, NotifyStartedFunc: func() { close(started) }}
	go func() { _ = server.ActivateAndServe() }()
	<-started
	t.Cleanup(func() { _ = server.Shutdown() })
	return listener.Addr().String()
}

// A world is a healthy cluster of two etcd members and two DNS replicas, for a test to spoil.
type world struct {
	t        *testing.T
	service  *corev1.Service
	pods     []*corev1.Pod
	secret   *corev1.Secret
	others   []runtime.Object
	corefile string
	zones    [2]*zone
	podptr   [2]bool
	forbid   []string // resources that may not be read
	args     []string
	stdin    string
}

func newWorld(t *testing.T) *world {
	w := &world{
		t:        t,
		service:  fixture.Headless("db", "etcd"),
		secret:   &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "peer"}},
		corefile: ".:53 {\n podptr\n kubernetes cluster.local in-addr.arpa ip6.arpa\n}\n",
		podptr:   [2]bool{true, true},
		args:     []string{"etcd"},
	}
	w.issue(wildcard)
	for i, addr := range []string{addr0, addr1} {
		pod := ready(fixture.Member("db", "etcd", fmt.Sprint("etcd-", i), addr))
		pod.Spec.NodeName, pod.Status.HostIP = "node-a", nodeAddr
		pod.Spec.Containers = []corev1.Container{{
			Args:         []string{"--peer-cert-file=/tls/tls.crt"},
			VolumeMounts: []corev1.VolumeMount{{Name: "tls", MountPath: "/tls"}},
		}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "peer"}}}}
		w.pods = append(w.pods, pod)
		w.zones[i] = &zone{
			ptrs:  map[string][]string{addr0: {name0}, addr1: {name1}},
			hosts: map[string][]string{name0: {addr0}, name1: {addr1}},
		}
	}
	return w
}

func ready(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

func (w *world) issue(sans ...string) { w.mount(certtest.New(w.t, sans...)) }

func (w *world) mount(cert *pki.KeyPair) {
	w.secret.Data = map[string][]byte{"tls.crt": cert.CertPEM, "tls.key": cert.KeyPEM}
}

// flags adds to the arguments of each member.
func (w *world) flags(flags ...string) {
	for _, pod := range w.pods {
		pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, flags...)
	}
}

func (w *world) setPTR(addr string, names ...string) {
	for _, z := range w.zones {
		z.ptrs[addr] = names
	}
}

func (w *world) setHost(name string, addrs ...string) {
	for _, z := range w.zones {
		z.hosts[name] = addrs
	}
}

func (w *world) stock() {
	w.podptr, w.corefile = [2]bool{}, strings.Replace(w.corefile, "podptr", "", 1)
}

func (w *world) logRefusal(addr string) {
	w.args = []string{"etcd", "--log", "-"}
	w.stdin += fmt.Sprintf(`rejected connection (tls: %q does not match any of DNSNames ["x"])`+"\n", addr)
}

func (w *world) file(content []byte) string {
	path := filepath.Join(w.t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		w.t.Fatal(err)
	}
	return path
}

// connect serves the world. The port-forward leads to loopback.
func (w *world) connect() (connect.Cluster, error) {
	objects := append(w.others, w.service, w.secret, fixture.Service("kube-system", "kube-dns", "10.96.0.10"),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "coredns"}, Data: map[string]string{"Corefile": w.corefile}})
	for _, pod := range w.pods {
		objects = append(objects, pod)
	}
	ports := map[string]string{}
	for i, z := range w.zones {
		pod := ready(fixture.Pod("kube-system", fmt.Sprint("coredns-", i), fmt.Sprint("10.244.1.", i+2)))
		pod.Labels = map[string]string{"app": "kube-dns"}
		pod.Spec.Containers = []corev1.Container{{Args: []string{"-conf", "/etc/Corefile"}, VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: "/etc"}}}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "coredns"}},
		}}}
		objects = append(objects, pod)
		metrics := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			if w.podptr[i] {
				fmt.Fprint(rw, "coredns_plugin_enabled{name=\"podptr\"} 1\n")
				for _, gauge := range []string{"coredns_podptr_synced", "coredns_podptr_watch_healthy"} {
					fmt.Fprintf(rw, "# TYPE %s gauge\n%[1]s 1\n", gauge)
				}
			}
		}))
		w.t.Cleanup(metrics.Close)
		ports[pod.Name+":9153"] = metrics.Listener.Addr().String()
		if z != nil {
			ports[pod.Name+":53"] = z.serve(w.t)
		}
	}

	client := fake.NewSimpleClientset(objects...)
	for _, resource := range w.forbid {
		client.PrependReactor("*", resource, func(k8stesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New(resource + " is forbidden")
		})
	}
	w.t.Cleanup(func() {
		for _, action := range client.Actions() {
			if verb := action.GetVerb(); verb != "get" && verb != "list" {
				w.t.Errorf("check must change nothing, but did %s on %s", verb, action.GetResource().Resource)
			}
		}
	})
	return connect.Cluster{Client: client, Namespace: "db", Dial: func(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
		addr, ok := ports[fmt.Sprint(pod.Name, ":", port)]
		if !ok {
			return nil, errors.New("connection refused")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}}, nil
}

// run runs the command, and returns its output, its error's text and its exit code.
func (w *world) run(args ...string) (stdout, message string, code int) {
	w.t.Helper()
	var out bytes.Buffer
	cmd := NewCommand(w.connect, genericiooptions.IOStreams{In: strings.NewReader(w.stdin), Out: &out, ErrOut: &out})
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(append(args, w.args...))
	var exit exitError
	if err := cmd.ExecuteContext(w.t.Context()); err != nil && !errors.As(err, &exit) {
		w.t.Fatalf("an error has no exit code: %v", err)
	}
	return out.String(), exit.message, exit.code
}

func (w *world) report() (r report, code int) {
	w.t.Helper()
	out, message, code := w.run("-o", "json")
	if err := json.Unmarshal([]byte(out), &r); err != nil {
		w.t.Fatalf("exit code %d with %q, and no report: %v", code, message, err)
	}
	return r, code
}
