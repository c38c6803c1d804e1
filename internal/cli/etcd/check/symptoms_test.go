package check

import (
	"context"
	"crypto/x509"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/testing/fixture"
)

const (
	electedLeader    = `{"msg":"raft.node: 1 elected leader 2 at term 2"}`
	newElection      = `{"msg":"1 is starting a new election at term 1"}`
	unknownAuthority = "tls: failed to verify certificate: x509: certificate signed by unknown authority"
	timeout          = "dial tcp 10.244.0.11:2380: i/o timeout"
)

func prober(err string) string {
	return fmt.Sprintf(`{"msg":"prober detected unhealthy status","remote-peer-id":"1","error":%q}`, err)
}

func badCertificateFrom(addr string) string {
	return `{"msg":"rejected connection","remote-addr":"` + addr + `:4000","error":"remote error: tls: bad certificate"}`
}

func (w *world) setStatus(member int, status corev1.ContainerStatus) {
	status.Name = w.pods[member].Name
	w.pods[member].Status.ContainerStatuses = []corev1.ContainerStatus{status}
}

// containersReady has a member's containers be ready since a time that is relative to the test's start.
func (w *world) containersReady(member int, since time.Duration) {
	status := &w.pods[member].Status
	status.Conditions = append(status.Conditions,
		corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.start.Add(since))})
}

var crashLoop = corev1.ContainerStatus{RestartCount: 3, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}

func TestFailuresThatGoOn(t *testing.T) {
	named := func(err, code string) diagnosisCase {
		return diagnosisCase{name: code, spoil: func(w *world) { w.keepsLogging(prober(err)) }, findings: "error:" + code, verdicts: bothAccepted, says: err}
	}
	testDiagnoses(t, []diagnosisCase{
		named(timeout, "unexplained"),
		named(unknownAuthority, "untrusted"),
		named("client certificate authentication failed", "cert-not-allowed"),
		named("x509: certificate has expired or is not yet valid", "cert-unusable"),
		named("x509: certificate relies on legacy Common Name field, use SANs instead", "no-sans"),
		named("x509: certificate is valid for a, not b", "member-not-covered"),
		named("dial tcp: lookup etcd-1.etcd on 10.96.0.10:53: dial udp 10.96.0.10:53: connect: no route to host", "dns-unreachable"),
		named("dial tcp: lookup etcd-1.etcd: i/o timeout", "dns-unreachable"),
		named("http: server gave HTTP response to HTTPS client", "scheme-mismatch"),
		named("dial tcp: lookup etcd-2.etcd on 10.96.0.10:53: no such host", "no-address"),
		{name: "no leader", spoil: func(w *world) { w.keepsLogging("1 is starting a new election at term 1") },
			findings: "error:unexplained", verdicts: bothAccepted, says: "new election"},
		{name: "a member that should pass", spoil: func(w *world) { w.keepsLogging(refusalOf(addr1, wildcard)) },
			findings: "error:unexplained", verdicts: secondRefused, says: "a node's cache"},
		{name: "beside an old --log", spoil: func(w *world) { w.keepsLogging(prober(timeout)); w.giveLog(electedLeader) },
			findings: "error:unexplained", verdicts: bothAccepted},
		{name: "effects of a known cause", spoil: func(w *world) { w.issue("*.etcd.db.svc"); w.keepsLogging(prober("dial tcp: lookup a: no such host")) },
			findings: "error:short-wildcard", verdicts: bothRefused},
		{name: "SANs that only the log has", spoil: func(w *world) { w.hideSettings(); w.keepsLogging(refusalOf(addr1, "*.etcd.db.svc")) },
			findings: "error:short-wildcard", verdicts: "dns-ok refused"},
		{name: "a tunnel's address among the pods'", spoil: func(w *world) { w.keepsLogging(refusalOf("10.244.3.9", wildcard)) },
			findings: "error:source-rewritten", verdicts: bothAccepted, says: "\n  --peer-skip-client-san-verification\n"},
		{name: "the same, while a member is down", spoil: func(w *world) { w.setStatus(0, crashLoop); w.keepsLogging(refusalOf("10.244.3.9", wildcard)) },
			findings: "error:source-rewritten", verdicts: bothAccepted},
		{name: "the skip flag of an older release", spoil: func(w *world) { w.release = "3.5.21"; w.keepsLogging(refusalOf(nodeAddr, wildcard)) },
			findings: "error:source-rewritten", verdicts: bothAccepted, says: "\n  --experimental-peer-skip-client-san-verification\n"},
		{name: "an address that is not reported yet", spoil: func(w *world) {
			w.pods[1].Status = corev1.PodStatus{Phase: corev1.PodPending}
			w.keepsLogging(refusalOf(addr1, wildcard))
		}, findings: "error:late-address", verdicts: "accepted pending", omits: "skip-client-san"},
		{name: "a joiner that was refused and exited", spoil: func(w *world) {
			w.stock()
			w.pods[1].Status.Phase = corev1.PodFailed
			w.hasLogged(refusalOf(addr1, wildcard))
			w.keepsLogging(prober("dial tcp: lookup " + name1 + ": no such host"))
		}, findings: "error:podptr-missing", verdicts: "accepted"},
		{name: "etcd logs to a file, which is given", spoil: func(w *world) {
			w.running()
			w.flags("--log-outputs=/data/etcd.log")
			w.giveLog(time.Now().Format(time.RFC3339) + prober(timeout))
		}, findings: "error:unexplained", verdicts: bothAccepted, says: "leaves out its warnings"},
		{name: "the logs do not arrive", spoil: func(w *world) { w.logErr = context.DeadlineExceeded }, verdicts: bothAccepted, unchecked: true},
		{name: "DNS is down", spoil: func(w *world) { w.zones[0] = nil; w.keepsLogging(prober(timeout)) },
			findings: "error:unexplained", verdicts: "unchecked unchecked", says: "DNS could not be checked"},
		{name: "DNS is out of reach", spoil: func(w *world) {
			w.zones[0] = nil
			w.issue("*.etcd.db.svc")
			w.keepsLogging(refusalOf(addr1, "*.etcd.db.svc"))
		},
			findings: "error:short-wildcard", verdicts: "unchecked refused"},
		{name: "a crash loop", spoil: func(w *world) { w.setStatus(0, crashLoop); w.hasLogged("flag provided but not defined: -x") },
			findings: "error:unexplained", verdicts: bothAccepted, says: "etcd-0: container etcd-0 does not run: CrashLoopBackOff\nflag provided but not defined: -x\n"},
		{name: "a member that lost its data", spoil: func(w *world) {
			w.setStatus(0, crashLoop)
			w.hasLogged(`{"level":"panic","msg":"tocommit(14) is out of range"}`)
			w.hasLogged("goroutine 1 [running]:")
		}, findings: "error:unexplained", verdicts: bothAccepted, says: "tocommit(14) is out of range", omits: "goroutine"},
		{name: "a removed member, which also lost the race", spoil: func(w *world) {
			w.stock()
			w.setStatus(0, crashLoop)
			w.hasLogged(refusalOf(addr0, wildcard))
			w.hasLogged(prober("dial tcp: lookup etcd-1.etcd: no such host"))
			w.hasLogged(`{"level":"warn","msg":"server error","error":"the member has been permanently removed from the cluster"}`)
			w.hasLogged(`{"level":"warn","msg":"failed to publish local member to cluster through raft","error":"context canceled"}`)
			w.hasLogged(`{"level":"fatal","msg":"listener failed","error":"server is stopping"}`)
		}, findings: "error:unexplained warning:podptr-missing", verdicts: bothAccepted, says: "server error: the member has been permanently removed", omits: "server is stopping"},
		{name: "a crash for another reason than the one before", spoil: func(w *world) {
			w.setStatus(0, crashLoop)
			w.hasLogged(`{"level":"fatal","msg":"discovery failed","error":"no peers"}`)
			w.hasLogged(`{"level":"info","msg":"starting an etcd server","etcd-version":"3.7.4"}`)
			w.hasLogged(`{"level":"fatal","msg":"failed to open database","error":"no space left"}`)
		}, findings: "error:unexplained", verdicts: bothAccepted, says: "no space left"},
		{name: "a policy around the DNS pods", spoil: func(w *world) {
			w.others = append(w.others, &networkingv1.NetworkPolicy{
				ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "deny"}, Spec: networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}},
			})
			w.keepsLogging(prober("dial tcp: lookup etcd-1.etcd: i/o timeout"))
		}, findings: "error:dns-unreachable", verdicts: bothAccepted, says: "NetworkPolicy deny in namespace kube-system", omits: "-n db get networkpolicies"},
		{name: "a script that exits", spoil: func(w *world) { w.setStatus(0, crashLoop); w.hasLogged("Error: etcdserver: member not found") },
			findings: "error:unexplained", verdicts: bothAccepted, says: "\nError: etcdserver: member not found\n"},
		{name: "a crash loop, without logs", spoil: func(w *world) { w.setStatus(0, crashLoop) },
			findings: "error:unexplained", verdicts: bothAccepted, says: "pods/log is forbidden"},
		{name: "none is ready, without logs", spoil: func(w *world) {
			for i, pod := range w.pods {
				pod.Spec.Containers[0].ReadinessProbe = new(corev1.Probe)
				w.setStatus(i, corev1.ContainerStatus{State: corev1.ContainerState{Running: new(corev1.ContainerStateRunning)}})
			}
		}, findings: "error:unexplained", verdicts: bothAccepted, says: "has not started etcd"},
	})
}

func TestFailuresThatAreOverOrNotThePeers(t *testing.T) {
	testDiagnoses(t, []diagnosisCase{
		{name: "a minute ago", spoil: func(w *world) { w.hasLogged(prober(unknownAuthority)) }, verdicts: bothAccepted, says: "etcd works"},
		{name: "the prober's last stale line", spoil: func(w *world) { w.logUntil(prober(timeout), 4*time.Second) }, verdicts: bothAccepted},
		{name: "a cached miss that expires", spoil: func(w *world) { w.logUntil(electedLeader, 0); w.logUntil(prober(timeout), 29*time.Second) }, verdicts: bothAccepted},
		{name: "in a --log that ends badly", spoil: func(w *world) { w.running(); w.giveLog(prober(unknownAuthority)) }, verdicts: bothAccepted},
		{name: "source NAT", spoil: func(w *world) { w.hasLogged(refusalOf(nodeAddr, wildcard)) }, findings: "warning:source-rewritten", verdicts: bothAccepted},
		{name: "a member since replaced", spoil: func(w *world) { w.hasLogged(refusalOf("10.244.3.9", wildcard)) },
			findings: "warning:late-address", verdicts: bothAccepted, omits: "skip-client-san"},
		{name: "a pod deleted by force, while a member is down", spoil: func(w *world) {
			w.setStatus(0, crashLoop)
			w.hasLogged("flag provided but not defined: -x")
			w.logUntil(refusalOf("10.244.3.9", wildcard), 2*time.Second)
		}, findings: "error:unexplained warning:late-address", verdicts: bothAccepted, says: "flag provided but not defined", omits: "skip-client-san"},
		{name: "in the container that crashed", spoil: func(w *world) {
			w.hasLogged(refusalOf(addr1, wildcard))
			w.logs[0].previous = true
			w.setStatus(0, corev1.ContainerStatus{RestartCount: 1})
		}, findings: "warning:late-address", verdicts: bothAccepted, says: "belongs to etcd-1"},
		{name: "before these DNS replicas ran", spoil: func(w *world) {
			w.running()
			w.logs = []logEntry{{line: refusalOf(addr1, wildcard), from: -12 * time.Minute, until: -11 * time.Minute}}
		}, verdicts: bothAccepted},
		{name: "until these DNS replicas were ready", spoil: func(w *world) {
			w.running()
			w.logs = []logEntry{{line: refusalOf(addr1, wildcard), from: -590 * time.Second, until: -530 * time.Second}}
		}, verdicts: bothAccepted},
		{name: "long after the member's address was reported", spoil: func(w *world) {
			w.hasLogged(refusalOf(addr1, wildcard))
			w.containersReady(1, -2*time.Minute)
		}, verdicts: bothAccepted},
		{name: "just as the member's address was reported", spoil: func(w *world) {
			w.hasLogged(refusalOf(addr1, wildcard))
			w.containersReady(1, -61*time.Second)
		}, findings: "warning:late-address", verdicts: bothAccepted},
		{name: "a client's", spoil: func(w *world) { w.keepsLogging(badCertificateFrom("10.244.0.77")) }, verdicts: bothAccepted},
		{name: "a sidecar's, from the member's own address", spoil: func(w *world) { w.keepsLogging(badCertificateFrom(addr0)) }, verdicts: bothAccepted, says: "etcd works"},
		{name: "the probe's own line", spoil: func(w *world) { w.keepsLogging(badCertificateFrom("127.0.0.1")) }, verdicts: bothAccepted},
	})
}

func TestLooksAgainOnlyInDoubt(t *testing.T) {
	for name, tt := range map[string]struct {
		spoil func(*world)
		want  time.Duration
	}{
		"healthy":     {(*world).running, 0},
		"explained":   {func(w *world) { w.issue("*.etcd.db.svc"); w.keepsLogging(prober(timeout)) }, 0},
		"unexplained": {func(w *world) { w.keepsLogging(prober(timeout)) }, 12 * time.Second},
		"crashed": {func(w *world) {
			w.setStatus(1, crashLoop)
			w.keepsLogging(prober(timeout))
			w.keepsLogging(electedLeader)
		}, 0},
		"flapping": {func(w *world) { w.keepsLogging(prober(timeout)); w.keepsLogging(electedLeader) }, 44 * time.Second},
		"its only peer has exited": {func(w *world) {
			w.pods[1].Status.Phase = corev1.PodFailed
			w.keepsLogging(prober(timeout))
			w.logUntil(electedLeader, 0)
		}, 12 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				tt.spoil(w)
				w.report()
				if got := time.Since(w.start); got != tt.want {
					t.Errorf("took %s on the fake clock, want %s", got, tt.want)
				}
			})
		})
	}
}

// The members' own logs cannot be read in these.
func TestGivenLog(t *testing.T) {
	rewritten := func(name, addr, says string) diagnosisCase {
		return diagnosisCase{name: name, findings: "error:source-rewritten", verdicts: bothAccepted, says: says, spoil: func(w *world) {
			w.others = append(w.others, &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: "node-b"},
				Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: "192.168.0.6"}}},
			})
			w.logRefusal(addr)
			w.logRefusal(addr)
		}}
	}
	testDiagnoses(t, []diagnosisCase{
		rewritten("a member's node", nodeAddr, "refused 2 times, and belongs to node node-a"),
		rewritten("another node", "192.168.0.6", "belongs to node node-b"),
		rewritten("sidecar", "127.0.0.6", "excludeInboundPorts"),
		rewritten("sidecar on IPv6", "::6", "excludeInboundPorts"),
		rewritten("nobody's", "10.244.0.1", "is no pod's"),
		{name: "nodes cannot be listed", spoil: func(w *world) { w.forbid = []string{"nodes"}; w.logRefusal(nodeAddr) },
			findings: "error:source-rewritten", verdicts: bothAccepted, says: "nodes is forbidden"},
		{name: "a hostNetwork pod's", spoil: func(w *world) {
			w.forbid = []string{"nodes"}
			w.others = append(w.others, fixture.With(fixture.Pod("kube-system", "proxy", "192.168.0.7"), func(p *corev1.Pod) { p.Spec.HostNetwork, p.Spec.NodeName = true, "node-c" }))
			w.logRefusal("192.168.0.7")
		}, findings: "error:source-rewritten", verdicts: bothAccepted, says: "belongs to node node-c"},
		{name: "a member since replaced", spoil: func(w *world) { w.stock(); w.logRefusal("10.244.3.9") },
			findings: "warning:podptr-missing", verdicts: bothAccepted, says: "has been replaced", omits: "skip-client-san"},
		{name: "a member refused although podptr runs", spoil: func(w *world) { w.logRefusal(addr1) },
			findings: "warning:late-address", verdicts: bothAccepted, says: " assume db/etcd\n"},
		{name: "a member refused just now", spoil: func(w *world) { w.giveLog(time.Now().Format(time.RFC3339) + " " + refusalOf(addr1, wildcard)) },
			findings: "error:unexplained", verdicts: secondRefused, says: addr1},
		{name: "SANs that only the log has", spoil: func(w *world) { w.hideSettings(); w.giveLog(refusalOf(addr1, "*.etcd.db.svc")) },
			findings: "error:short-wildcard", verdicts: "dns-ok refused", says: "the certificate in the log has the SANs *.etcd.db.svc\n"},
		{name: "it ends in failures", spoil: func(w *world) { w.giveLog(badCertificateFrom(addr1)) },
			findings: "warning:unexplained", verdicts: bothAccepted, says: "bad certificate", unchecked: true},
		{name: "it refuses a member that passes now", spoil: func(w *world) { w.giveLog(`tls: "` + addr1 + `" does not match any of DNSNames ["old"]`) },
			findings: "warning:unexplained", verdicts: bothAccepted},
		{name: "it ends in a named cause", spoil: func(w *world) { w.hideSettings(); w.giveLog(prober(unknownAuthority)) },
			findings: "error:untrusted", verdicts: "dns-ok dns-ok"},
		{name: "it ends well", spoil: func(w *world) { w.giveLog(badCertificateFrom(addr1)); w.giveLog(electedLeader) }, verdicts: bothAccepted},
		{name: "its release", spoil: func(w *world) { w.giveLog("etcdmain: etcd Version: 3.2.3"); w.logRefusal(addr1) }, findings: "error:etcd-too-old", verdicts: bothRefused},
		{name: "fixed since", spoil: func(w *world) {
			w.flags("--experimental-peer-skip-client-san-verification=true")
			w.logRefusal(nodeAddr)
		},
			findings: "warning:source-rewritten", verdicts: bothAccepted},
		{name: "the start-up race", spoil: func(w *world) { w.stock(); w.logRefusal(addr1) },
			findings: "warning:podptr-missing", verdicts: bothAccepted, says: "belongs to etcd-1"},
		{name: "a member that exited", spoil: func(w *world) { w.stock(); w.pods[1].Status.Phase = corev1.PodFailed; w.logRefusal(addr1) },
			findings: "warning:podptr-missing", verdicts: "accepted", says: "belonged to db/etcd-1"},
		{name: "a pod elsewhere", spoil: func(w *world) {
			w.others = append(w.others, fixture.Pod("web", "app", "10.244.0.77"))
			w.logRefusal("10.244.0.77")
		},
			findings: "warning:not-a-member", verdicts: bothAccepted, says: "pod web/app"},
		{name: "empty", spoil: func(w *world) { w.args = append(w.args, "--log=-") }, verdicts: bothAccepted, says: "The log is empty"},
		{name: "no refusal", spoil: func(w *world) { w.logRefusal("no address") }, verdicts: bothAccepted, says: "The log has no refusal"},
	})
}

// A tenant may read their own namespace, and nothing of cluster DNS.
func TestTenant(t *testing.T) {
	tenant := func(w *world) { w.running(); w.tenant = true }
	const unchecked = "unchecked unchecked"
	testDiagnoses(t, []diagnosisCase{
		{name: "healthy", spoil: tenant, verdicts: unchecked, says: "DNS could not be checked"},
		{name: "a past refusal", spoil: func(w *world) { tenant(w); w.hasLogged(refusalOf(addr1, wildcard)) },
			findings: "warning:late-address", verdicts: unchecked, says: "Whether podptr runs is unknown"},
		{name: "a short wildcard", spoil: func(w *world) { tenant(w); w.issue("*.etcd.db.svc") }, findings: "warning:short-wildcard", verdicts: unchecked},
		{name: "expired", spoil: func(w *world) {
			tenant(w)
			w.reissue(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) })
		},
			findings: "error:cert-unusable", verdicts: bothRefused},
		{name: "nor the logs", spoil: func(w *world) { w.tenant = true }, verdicts: unchecked, unchecked: true},
	})
}
