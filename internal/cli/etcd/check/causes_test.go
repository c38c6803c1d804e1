package check

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/testing/certtest"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// This file tests that check tells a cause from what is merely true.

// These are etcd 3.7's lines, without the fields that check does not read.
const (
	badDataDir  = `{"level":"fatal","caller":"etcdmain/etcd.go:201","msg":"failed to list data directory","dir":"/data/etcd","error":"open /data/etcd: not a directory"}`
	cannotFetch = `{"level":"fatal","msg":"discovery failed","error":"cannot fetch cluster info from peer urls: could not retrieve cluster information from the given URLs"}`
)

func failedFetch(err string) string {
	return `{"level":"warn","msg":"failed to get cluster response","error":"Get \"https://` + name1 + `:2380/members\": ` + err + `"}`
}

// startedAgo has a member's container run since then.
func (w *world) startedAgo(member int, age time.Duration) {
	w.setStatus(member, corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(w.start.Add(-age))}}})
}

// changeDNSAfter makes a change while the command runs.
func (w *world) changeDNSAfter(delay time.Duration, change func()) {
	time.AfterFunc(delay, func() {
		for _, z := range w.zones {
			z.mu.Lock()
			defer z.mu.Unlock()
		}
		change()
	})
}

func addProbes(pod *corev1.Pod) { pod.Spec.Containers[0].ReadinessProbe = new(corev1.Probe) }

func TestTheLastErrorDecides(t *testing.T) {
	testDiagnoses(t, []diagnosisCase{
		{name: "a bad data directory, so that the pod is not published", spoil: func(w *world) {
			w.stock()
			w.unready()
			w.setPTR(addr1)
			w.editPods(addProbes)
			w.setStatus(1, crashLoop)
			w.logOf(1, badDataDir)
			w.logOf(0, prober("dial tcp: lookup "+name1+" on 10.96.0.10:53: no such host"))
		}, findings: "error:unexplained warning:no-address warning:podptr-missing", verdicts: bothAccepted, says: "not a directory\n", omits: "the pod is not ready"},
		{name: "a name that did not resolve then, and does now", spoil: func(w *world) {
			w.flags(fullURL)
			w.setStatus(0, crashLoop)
			w.hasLogged(failedFetch("dial tcp: lookup " + name1 + " on 10.96.0.10:53: no such host"))
			w.hasLogged(cannotFetch)
		}, findings: "error:unexplained", verdicts: bothAccepted, says: "no present fault of DNS"},
		{name: "a name that still does not", spoil: func(w *world) {
			w.unready()
			w.setStatus(0, crashLoop)
			w.hasLogged(failedFetch("dial tcp: lookup " + name1 + " on 10.96.0.10:53: no such host"))
			w.hasLogged(cannotFetch)
		}, findings: "error:no-address", verdicts: secondRefused},
		{name: "the kubelet has lost the log", spoil: func(w *world) {
			w.setStatus(0, crashLoop)
			w.everyLog = "unable to retrieve container logs for containerd://4f2a"
		}, findings: "error:unexplained", verdicts: bothAccepted, says: "no error of its own could be read", omits: "unable to retrieve"},
	})
}

func TestTheLastErrorComesFirstOnceAndWithItsEnd(t *testing.T) {
	const cause = `open "/data/member": permission denied`
	w := newWorld(t)
	for i := range w.pods {
		w.setStatus(i, crashLoop)
		w.logOf(i, `{"level":"fatal","msg":"discovery failed","error":"`+strings.Repeat("wrapped: ", 100)+strings.ReplaceAll(cause, `"`, `\"`)+`","stacktrace":"main.main"}`)
	}
	out, _, _ := w.run()
	top, _, _ := strings.Cut(out, "\nMEMBER ")
	if !strings.HasPrefix(top, "etcd-0 is down: ") || !strings.HasSuffix(top, cause+"\n") || strings.Count(out, "permission denied") != 1 {
		t.Errorf("want %q once, above the table:\n%s", cause, out)
	}
}

func TestWhatIsTrueOnlyAtTheStart(t *testing.T) {
	testDiagnoses(t, []diagnosisCase{
		{name: "the cached name of the pod that had the address before", spoil: func(w *world) {
			w.running()
			w.startedAgo(1, 3*time.Second)
			w.setPTR(addr1, "web-0.web.shop.svc.cluster.local")
			w.logUntil(refusalOf(addr1, wildcard), 25*time.Second)
			w.changeDNSAfter(25*time.Second, func() { w.setPTR(addr1, name1) })
		}, verdicts: bothAccepted, says: "etcd works"},
		{name: "a leader before the kubelet has reported the address", spoil: func(w *world) {
			w.running()
			reported := w.pods[1].DeepCopy()
			w.pods[1].CreationTimestamp, w.pods[1].Status = metav1.NewTime(w.start), corev1.PodStatus{Phase: corev1.PodPending}
			time.AfterFunc(18*time.Second, func() {
				if err := w.client.Tracker().Update(corev1.SchemeGroupVersion.WithResource("pods"), reported, "db"); err != nil {
					w.t.Error(err)
				}
			})
		}, verdicts: bothAccepted, says: "etcd works"},
		{name: "a miss that outlasts the start", spoil: func(w *world) {
			w.running()
			w.flags(fullURL)
			w.startedAgo(1, 50*time.Second)
			w.setHost(name1)
		}, findings: "error:no-address", verdicts: secondRefused},
	})
}

func TestThePeerURLsNameTheService(t *testing.T) {
	addClientService := func(w *world) {
		w.others = append(w.others, fixture.With(fixture.Service("db", "client", "10.96.0.7"), func(s *corev1.Service) { s.Spec.Selector = w.service.Spec.Selector }))
	}
	testDiagnoses(t, []diagnosisCase{
		{name: "pods without a subdomain, asked about by the clients' Service", spoil: func(w *world) {
			addClientService(w)
			w.args = []string{"client"}
			w.flags(fullURL)
			w.editPods(func(pod *corev1.Pod) { pod.Spec.Subdomain = "" })
			w.dropPTRs()
			w.setHost(name0)
			w.setHost(name1)
		}, findings: "error:not-a-member", verdicts: bothRefused, says: "subdomain: etcd\n", omits: "clusterIP: None"},
		{name: "a Service for each member", spoil: func(w *world) {
			w.running()
			w.peerURLs("%.db.svc", "%.db.svc")
			w.issue(wildcard, "*.db.svc")
			w.others = append(w.others, fixture.Service("db", "db", "10.96.0.7"))
			w.setHost("etcd-0.db.svc.cluster.local", "10.96.0.20")
			w.setHost("etcd-1.db.svc.cluster.local", "10.96.0.21")
		}, verdicts: bothAccepted, omits: "in its place"},
	})
}

// serveTrusting is a peer port that has loaded a CA.
func serveTrusting(cert, ca *pki.KeyPair) func(net.Conn) {
	return func(conn net.Conn) {
		pair, pool := tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: cert.PrivateKey}, x509.NewCertPool()
		pool.AddCert(ca.Certificate)
		_ = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: pool}).Handshake()
	}
}

func TestEveryMemberIsRead(t *testing.T) {
	ask := func(pod *corev1.Pod, nameserver string) {
		pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{nameserver}}
	}
	testDiagnoses(t, []diagnosisCase{
		{name: "only the first skips the check of the address", spoil: func(w *world) {
			w.running()
			w.dropPTRs()
			w.pods[0].Spec.Containers[0].Args = append(w.pods[0].Spec.Containers[0].Args, "--peer-skip-client-san-verification")
		}, findings: "error:no-ptr", verdicts: "refused accepted", says: "etcd-0 is told to skip"},
		{name: "the last has yet to load a CA of another name, while etcd works", spoil: func(w *world) {
			old, err := pki.NewCA("old")
			if err != nil {
				w.t.Fatal(err)
			}
			ca := certtest.CA(w.t)
			cert := w.issueFrom(ca, ca, wildcard)
			w.running()
			w.ports["etcd-0:2380"], w.ports["etcd-1:2380"] = serveTrusting(cert, ca), serveTrusting(cert, old)
		}, findings: "warning:untrusted", verdicts: bothAccepted, says: "Restart etcd-1, one"},
		{name: "the last does not ask podptr, and has refused a joiner", spoil: func(w *world) {
			w.addThirdMember()
			w.stock()
			w.others = append(w.others, w.dnsPod("standalone", "standalone-0", true), fixture.Service("kube-system", "standalone", "10.96.0.53"))
			w.ports["standalone-0:53"] = w.zones[0].serveConn
			ask(w.pods[0], "10.96.0.53")
			ask(w.pods[1], "10.96.0.53")
			w.hasLogged(refusalOf("10.244.3.9", wildcard))
		}, findings: "warning:podptr-missing", verdicts: "accepted accepted accepted", says: "etcd-2 does not ask podptr", omits: "assume"},
		{name: "the last has no nameserver", spoil: func(w *world) {
			w.running()
			w.others = append(w.others, &networkingv1.ServiceCIDR{
				ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"}, Spec: networkingv1.ServiceCIDRSpec{CIDRs: []string{"10.96.0.0/16"}},
			})
			ask(w.pods[1], "10.96.0.53")
		}, findings: "error:dns-unreachable", verdicts: secondRefused, says: "etcd-1: it has no DNS"},
	})
}

func TestWhetherEachMemberRuns(t *testing.T) {
	testDiagnoses(t, []diagnosisCase{
		{name: "one of three has no node", spoil: func(w *world) {
			w.addThirdMember()
			w.pods[2].Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "0/2 nodes are available: 2 Insufficient memory."},
			}}
			w.keepsLogging(prober("dial tcp: lookup etcd-2.etcd.db.svc.cluster.local on 10.96.0.10:53: no such host"))
		}, findings: "error:unexplained", verdicts: "accepted accepted pending", states: "running running down kept", says: "Insufficient memory"},
		{name: "one of two has run out of memory", spoil: func(w *world) {
			status := crashLoop
			status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}
			w.setStatus(1, status)
			w.logOf(1, electedLeader)
			w.logOf(0, newElection)
		}, findings: "error:unexplained", verdicts: bothAccepted, states: "running down lost", says: "ran out of memory"},
		{name: "pods that run another program", spoil: func(w *world) {
			w.everyLog = w.start.Format(time.RFC3339) + " listening on :2380"
			w.servePeers(servePlainHTTP)
			for i, pod := range w.pods {
				pod.Spec.Containers[0].Args, pod.Spec.Containers[0].Ports = nil, []corev1.ContainerPort{{ContainerPort: 2380}}
				addProbes(pod)
				w.startedAgo(i, time.Hour)
				pod.Status.ContainerStatuses[0].Ready = true
			}
		}, verdicts: bothAccepted, states: "unknown unknown unknown", says: "Could not tell whether etcd works", unchecked: true},
	})
}

func TestFindingsGiveNoAdviceAboutTheCallersPods(t *testing.T) {
	const advice = "It never restarts"
	w := newWorld(t)
	w.stock()
	w.pods[1].Status.Phase, w.pods[1].Spec.RestartPolicy = corev1.PodFailed, corev1.RestartPolicyNever
	cluster, _ := w.connect() // it has no error
	findings, err := Findings(t.Context(), cluster, "db", "etcd", strings.NewReader(refusalOf(addr1, wildcard)))
	if err != nil || len(findings) != 1 || findings[0].Severity != "error" || strings.Contains(findings[0].Fix, advice) {
		t.Errorf("got %+v and %v; want one error, and no advice to make a pod again that the caller deletes", findings, err)
	}
}

func TestAPodThatIsBeingDeletedIsNotDown(t *testing.T) {
	w := newWorld(t)
	w.pods[1].DeletionTimestamp = new(metav1.Now())
	w.setStatus(1, corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}})
	if r, _ := w.report(); len(r.Down) != 0 || len(r.Findings) != 0 {
		t.Errorf("got %+v down, and the findings %+v; want neither", r.Down, r.Findings)
	}
}
