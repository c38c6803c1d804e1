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
)

func TestPrepare(t *testing.T) {
	for _, tc := range []struct {
		name, stanza, namespace, denied string
		patience                        float64
		err                             string
	}{
		{name: "stock", patience: 9},
		{name: "podptr", stanza: "podptr", patience: 9},
		{name: "short wait", stanza: "podptr {\nwait 1500ms\n}", patience: 1.5},
		{name: "long wait", stanza: "podptr {\nwait 5s\n}", patience: 9},
		{name: "listed namespace", stanza: "podptr {\nnamespaces db\n}", namespace: "db", patience: 9},
		{name: "other Service excluded", stanza: "podptr {\nexclude db/etcd\n}", namespace: "db", patience: 9},
		{name: "unlisted namespace", stanza: "podptr {\nnamespaces db\n}", err: `"namespaces" leaves out namespace podptr-test-`},
		{name: "excluded namespace", stanza: "podptr {\nexclude db\n}", namespace: "db", err: `"exclude" leaves out namespace db`},
		{name: "no namespaces", denied: "namespaces", err: "-n names none: you lack permission"},
		{name: "no namespaces, but -n", denied: "namespaces", namespace: "db", patience: 9},
		{name: "no secrets", denied: "secrets", namespace: "db", err: "create, delete secrets in db"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newFakeCluster(dnsObjects("corp.example", tc.stanza)...)
			c.denied = tc.denied
			trial, _ := c.newTrial(tc.namespace)
			err := trial.prepare(t.Context())
			if tc.err != "" {
				wantError(t, err, tc.err)
				return
			}
			must(t, err)
			if r := trial.report; r.Patience != tc.patience || *r.Podptr != (tc.stanza != "") || trial.dns.domain != "corp.example" {
				t.Errorf("got patience %g, podptr %t and domain %s; want patience %g", r.Patience, *r.Podptr, trial.dns.domain, tc.patience)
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
					trial, _ := c.newTrial(namespace)
					cause := "exceeded quota"
					if failing == "nothing" {
						cause = "timed out: pod "
					}
					wantError(t, trial.run(ctx), cause)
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
		trial, _ := c.newTrial("db")
		trial.options.clusterDomain = flag
		wantError(t, trial.run(t.Context()), "far enough")

		i := slices.IndexFunc(c.Actions(), func(a k8stesting.Action) bool { return a.Matches("create", "secrets") })
		data := c.Actions()[i].(k8stesting.CreateAction).GetObject().(*corev1.Secret).Data
		pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
		must(t, err)
		wildcard := "*." + trial.workspace.name + "-etcd.db.svc." + want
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
			trial, _ := newFakeCluster(&networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "deny-all"}}).newTrial(tc.namespace)
			trial.dns.hidesServices = tc.hidesServices
			if got := trial.unreachableAdvice(t.Context(), match[1]); !strings.Contains(got, tc.want) {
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
