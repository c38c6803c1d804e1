package check

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/testing/fixture"
)

func withPeerPort(svc *corev1.Service) { svc.Spec.Ports = []corev1.ServicePort{{Port: 2380}} }

// crowded adds Services that are not etcd's, and in another namespace an etcd that DNS does not know.
func crowded(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.pods[0].Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 2380}}
	other := fixture.Member("shop", "store", "store-0", "10.244.0.20")
	other.Spec.Containers = []corev1.Container{{Name: "etcd-9", Args: []string{"--initial-advertise-peer-urls=http://store-0.store:2380"}}}
	w.others = append(w.others, other, fixture.With(fixture.Headless("shop", "store"), withPeerPort),
		fixture.Headless("db", "cache"), fixture.Member("db", "cache", "cache-0", "10.244.0.21"),
		fixture.With(fixture.Service("db", "client", "10.96.0.7"), withPeerPort, func(s *corev1.Service) { s.Spec.Selector = w.service.Spec.Selector }))
	w.args = nil
	return w
}

// One etcd has lost a member of three, and the other its quorum.
func TestSummaryIsAsInTheManual(t *testing.T) {
	w := crowded(t)
	w.running()
	w.addThirdMember()
	w.setStatus(2, crashLoop)
	w.logs = append(w.logs, logEntry{line: newElection, from: -time.Minute, until: time.Hour, member: 9})
	if out, _, code := w.run("-A"); code != 1 || !strings.Contains(manual(t), out) {
		t.Errorf("got exit code %d, want 1 and this output in docs/troubleshooting.md:\n%s", code, out)
	}
}

func TestSummary(t *testing.T) {
	for name, tt := range map[string]struct {
		args     string
		spoil    func(*world)
		want     string
		wantCode int
	}{
		"the namespace":  {want: "db/etcd ok;"},
		"all namespaces": {args: "-A", want: "db/etcd ok;shop/store failing;", wantCode: 1},
		"one cannot be checked": {want: "db/empty unchecked;db/etcd ok;", wantCode: 2,
			spoil: func(w *world) {
				w.others = append(w.others, fixture.With(fixture.Headless("db", "empty"), withPeerPort))
			}},
	} {
		t.Run(name, func(t *testing.T) {
			w := crowded(t)
			if tt.spoil != nil {
				tt.spoil(w)
			}
			out, _, code := w.run(strings.Fields("-o json " + tt.args)...)
			var s summary
			if err := json.Unmarshal([]byte(out), &s); err != nil {
				t.Fatal(err)
			}
			var got strings.Builder
			for _, e := range s.Services {
				fmt.Fprintf(&got, "%s/%s %s;", e.Namespace, e.Name, e.Status)
			}
			if got.String() != tt.want || code != tt.wantCode {
				t.Errorf("got %q and exit code %d, want %q and %d", &got, code, tt.want, tt.wantCode)
			}
		})
	}
}

func TestStatefulSet(t *testing.T) {
	for serviceName, want := range map[string]string{"etcd": "", "": "has no serviceName", "peers": `the serviceName of StatefulSet main: namespace db has no Service "peers"`} {
		w := newWorld(t)
		w.others = append(w.others, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "main"}, Spec: appsv1.StatefulSetSpec{ServiceName: serviceName}})
		w.args = []string{"statefulset.apps/main"}
		if out, message, _ := w.run(); !strings.Contains(message, want) || strings.Contains(out, name1) != (want == "") {
			t.Errorf("serviceName %q: got %q and output %q, want %q", serviceName, message, out, want)
		}
	}
}
