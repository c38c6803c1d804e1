package jointest

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/etcd/check/diagnose"
	"github.com/podptr/podptr/internal/testing/fixture"
)

func TestPrepare(t *testing.T) {
	for _, tc := range []struct {
		name, stanza, namespace, denied string
		err                             string
	}{
		{name: "stock"},
		{name: "podptr", stanza: "podptr"},
		{name: "listed namespace", stanza: "podptr {\nnamespaces db\n}", namespace: "db"},
		{name: "other Service excluded", stanza: "podptr {\nexclude db/etcd\n}", namespace: "db"},
		{name: "unlisted namespace", stanza: "podptr {\nnamespaces db\n}", err: `"namespaces" leaves out namespace podptr-test-`},
		{name: "excluded namespace", stanza: "podptr {\nexclude db\n}", namespace: "db", err: `"exclude" leaves out Service db/podptr-test-`},
		{name: "no namespaces", denied: "namespaces", err: "-n names none: you lack permission"},
		{name: "no namespaces, but -n", denied: "namespaces", namespace: "db"},
		{name: "no secrets", denied: "secrets", namespace: "db", err: "create, delete secrets in db"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newFakeCluster(dnsObjects("corp.example", tc.stanza)...)
			c.denied = tc.denied
			test, _ := c.newJoinTest(tc.namespace)
			err := test.prepare(t.Context())
			if tc.err != "" {
				wantError(t, err, tc.err)
				return
			}
			must(t, err)
			if r := test.report; *r.Podptr != (tc.stanza != "") || test.domain != "corp.example" {
				t.Errorf("got podptr %t and domain %s", *r.Podptr, test.domain)
			}
		})
	}
}

// With no kubelet the seed never starts, so these runs end at the latest by time-out.
func TestFailedRunLeavesNothing(t *testing.T) {
	for _, namespace := range []string{"", "db"} {
		for _, failing := range []string{"leases", "secrets", "services", "pods", "nothing"} {
			t.Run(failing+" in "+namespace, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c := newFakeCluster(usersObjects()...)
					before := c.contents(t)
					c.PrependReactor("create", failing, func(a k8stesting.Action) (bool, runtime.Object, error) {
						return true, nil, apierrors.NewForbidden(a.GetResource().GroupResource(), "", errors.New("exceeded quota"))
					})
					ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errors.New("timed out"))
					defer cancel()
					test, _ := c.newJoinTest(namespace)
					cause := "exceeded quota"
					if failing == "nothing" {
						cause = "timed out: pod "
					}
					wantError(t, test.run(ctx), cause)
					c.wantContents(t, before)
				})
			})
		}
	}
}

func TestCertificateHasOnlyTheWildcard(t *testing.T) {
	for flag, want := range map[string]string{"": "corp.example", "given.example": "given.example"} {
		c := newFakeCluster(dnsObjects("corp.example", "")...)
		c.PrependReactor("create", "pods", func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("far enough") })
		test, _ := c.newJoinTest("db")
		test.options.clusterDomain = flag
		wantError(t, test.run(t.Context()), "far enough")

		i := slices.IndexFunc(c.Actions(), func(a k8stesting.Action) bool { return a.Matches("create", "secrets") })
		data := c.Actions()[i].(k8stesting.CreateAction).GetObject().(*corev1.Secret).Data
		pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
		must(t, err)
		wildcard := "*." + test.workspace.name + "-etcd.db.svc." + want
		if !slices.Equal(pair.Leaf.DNSNames, []string{wildcard}) || len(pair.Leaf.IPAddresses) > 0 {
			t.Errorf("the SANs are %q and %q, want only %s", pair.Leaf.DNSNames, pair.Leaf.IPAddresses, wildcard)
		}
	}
}

func TestUnreachableAdvice(t *testing.T) {
	const (
		prefix   = `{"level":"warn","msg":"failed to get cluster response","error":"Get \"https://seed.etcd.db.svc.cluster.local:2380/members\": `
		timeout  = "dial tcp 10.244.0.2:2380: i/o timeout"
		nxdomain = "dial tcp: lookup seed.etcd.db.svc.cluster.local on 10.96.0.10:53: no such host"
	)
	for _, tc := range []struct {
		name, cause, namespace string
		hidesServices          bool
		want                   string
	}{
		{name: "policy", cause: timeout, namespace: "db", want: "namespace db has deny-all"},
		{name: "no policy", cause: timeout, namespace: "open", want: "or a firewall"},
		{name: "wrong domain", cause: nxdomain, want: "--cluster-domain"},
		{name: "hidden Service", cause: nxdomain, hidesServices: true, want: "serves only some namespaces"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			match := failedFetch.FindStringSubmatch(prefix + tc.cause + `"}`)
			if match == nil || match[1] != tc.cause {
				t.Fatalf("found %q in the log, want %q", match, tc.cause)
			}
			objects := append(dnsObjects("cluster.local", ""), &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "deny-all"}})
			if tc.hidesServices {
				objects[1].(*corev1.ConfigMap).Data["Corefile"] = ".:53 {\nkubernetes cluster.local {\nnamespaces web\n}\n}"
			}
			test, _ := newFakeCluster(objects...).newJoinTest(tc.namespace)
			must(t, test.chooseRoute(t.Context()))
			if got := test.unreachableAdvice(t.Context(), match[1]); !strings.Contains(got, tc.want) {
				t.Errorf("got %q, want it to say %q", got, tc.want)
			}
		})
	}
}

func TestStopwatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		s, err := startStopwatch(t.Context(), newWorkspace(c, "db"))
		must(t, err)
		after := func(d time.Duration, object runtime.Object) {
			time.Sleep(d)
			must(t, c.Tracker().Add(object))
			synctest.Wait()
		}
		started := func(pod, container string) runtime.Object {
			return &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Namespace: "db", Name: pod + container},
				InvolvedObject: corev1.ObjectReference{Name: pod, FieldPath: "spec.containers{" + container + "}"},
			}
		}
		addressed := func(pod string) runtime.Object {
			return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: pod}, Status: corev1.PodStatus{PodIP: "10.244.0.2"}}
		}
		after(0, started("late", "sidecar"))
		after(time.Second, started("late", "etcd"))
		after(750*time.Millisecond, addressed("late"))
		after(0, addressed("early"))
		after(time.Second, started("early", "etcd"))
		after(0, addressed("event lost"))

		for pod, want := range map[string]time.Duration{"late": 750 * time.Millisecond, "early": 0} {
			if got, known := s.addressDelay(t.Context(), pod); got != want || !known {
				t.Errorf("%s: got %s (known: %t), want %s", pod, got, known, want)
			}
		}
		if got, known := s.addressDelay(t.Context(), "event lost"); known {
			t.Errorf("got %s without a start", got)
		}
	})
}

// seedSpec returns the pod that a run in db would start first.
func seedSpec(t *testing.T, dns string, objects ...runtime.Object) (spec corev1.PodSpec) {
	c := newFakeCluster(append(dnsObjects("corp.example", ""), objects...)...)
	c.PrependReactor("create", "pods", func(a k8stesting.Action) (bool, runtime.Object, error) {
		spec = a.(k8stesting.CreateAction).GetObject().(*corev1.Pod).Spec
		return true, nil, errors.New("far enough")
	})
	test, _ := c.newJoinTest("db")
	test.options.dns, test.options.overrides = dns, `{"spec": {"containers": [{"name": "etcd", "imagePullPolicy": "Never"}]}}`
	wantError(t, test.run(t.Context()), "far enough")
	return spec
}

func TestPodsHaveProbesAndOverrides(t *testing.T) {
	etcd := seedSpec(t, "").Containers[0]
	if etcd.ReadinessProbe == nil || etcd.LivenessProbe == nil || etcd.ImagePullPolicy != corev1.PullNever || etcd.Image != defaultImage {
		t.Errorf("got %+v", etcd)
	}
}

func TestAMarginDisprovesALateAddress(t *testing.T) {
	for margin, want := range map[float64]diagnose.Code{0: "late-address", 10: "unexplained"} {
		r := report{Joins: []join{{Result: resultRefused, Margin: &margin}}, Findings: []diagnose.Finding{{Code: "late-address", Fix: "assume"}}}
		if r.dropDisprovedFindings(); r.Findings[0].Code != want || strings.Contains(r.Findings[0].Fix, "assume") != (margin == 0) {
			t.Errorf("with %v s left: got %+v, want %s", margin, r.Findings[0], want)
		}
	}
}

func TestOpenShiftGivesTheRangeLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		workspace := newWorkspace(c, "")
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: workspace.namespace}}
		must(t, c.Tracker().Add(namespace))
		time.AfterFunc(time.Second, func() {
			namespace.Annotations = map[string]string{"openshift.io/sa.scc.uid-range": "1000650000/10000"}
			_, err := c.CoreV1().Namespaces().Update(t.Context(), namespace, metav1.UpdateOptions{})
			must(t, err)
		})
		if assigns, err := workspace.assignsUserIDs(t.Context(), true); !assigns {
			t.Errorf("it has not waited for the range (error: %v)", err)
		}
	})
}

func TestOpenShiftChoosesTheUser(t *testing.T) {
	openShift := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "db", Annotations: map[string]string{"openshift.io/sa.scc.uid-range": "1000650000/10000"}}}
	there, elsewhere := seedSpec(t, "", openShift).SecurityContext, seedSpec(t, "").SecurityContext
	if there.RunAsUser != nil || !*there.RunAsNonRoot || elsewhere.RunAsUser == nil {
		t.Errorf("got %+v on OpenShift, and %+v elsewhere", there, elsewhere)
	}
}

func TestWhichServerThePodsAsk(t *testing.T) {
	const address = "10.96.0.53"
	standalone := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "podptr", Name: "podptr", Labels: map[string]string{"app.kubernetes.io/name": "podptr"}},
		Spec:       corev1.ServiceSpec{ClusterIP: address, Selector: map[string]string{"app": "podptr"}, Ports: []corev1.ServicePort{{Port: 53}}},
	}
	clientIn := func(namespace string) runtime.Object {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "etcd-0"}, Spec: corev1.PodSpec{DNSPolicy: corev1.DNSNone, DNSConfig: &corev1.PodDNSConfig{Nameservers: []string{address}}}}
	}
	for name, tc := range map[string]struct {
		spec corev1.PodSpec
		want string
	}{
		"--dns":                          {seedSpec(t, "192.0.2.53"), "192.0.2.53"},
		"a standalone that nobody names": {seedSpec(t, "", standalone), ""},
		"named in this namespace":        {seedSpec(t, "", standalone, clientIn("db")), address},
		"a member's own, whatever it is": {seedSpec(t, "", fixture.With(fixture.Member("db", "etcd", "etcd-0", "10.244.0.9"), func(pod *corev1.Pod) {
			pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{"10.96.0.99"}}
		})), "10.96.0.99"},
		"named in another": {seedSpec(t, "", standalone, clientIn("web")), ""},
	} {
		if got := clusterdns.Nameserver(&tc.spec); got != tc.want || got != "" && tc.spec.DNSConfig.Searches[0] != "db.svc.corp.example" {
			t.Errorf("%s: got %+v, want the nameserver %q", name, tc.spec.DNSConfig, tc.want)
		}
	}
}
