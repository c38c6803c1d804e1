package diagnose

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
	"github.com/podptr/podptr/internal/testing/fixture"
)

func TestHealth(t *testing.T) {
	unreadLog := func(m *member) { m.Log = evidence.Log{Err: errors.New("forbidden")} }
	pulling := func(f facts, age time.Duration) {
		m := f.Members[1]
		silence(m)
		setState(m, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}})
		m.Pod.Status.StartTime = new(metav1.NewTime(f.Now.Add(-age)))
	}
	for name, tt := range map[string]struct {
		spoil  func(facts)
		want   State
		unseen bool
	}{
		"etcd's lines in each log":      {spoil: func(f facts) { f.each(func(m *member) { m.PortErr = errors.New("refused") }) }, want: Works},
		"one log, and the other's port": {spoil: func(f facts) { unreadLog(f.Members[1]) }, want: Works},
		"readiness probes alone": {want: Works, spoil: func(f facts) {
			f.each(func(m *member) { silence(m); addProbe(m); m.Pod.Status.ContainerStatuses[0].Ready = true })
		}},
		"a cluster of one that answers": {spoil: func(f facts) { f.Members = f.Members[:1]; f.each(unreadLog) }, want: Works},
		"another pod is refused": {want: Works, spoil: func(f facts) {
			f.Refusals = []evidence.Refusal{{When: evidence.Ongoing, Source: evidence.OwnerPod, Pod: fixture.Pod("web", "app")}}
		}},

		"ports that answer, where failures would go unseen": {spoil: func(f facts) { f.each(unreadLog) }, want: Unknown},
		"a script without a probe":                          {spoil: func(f facts) { f.start("/start.sh"); f.each(silence) }, want: Unknown, unseen: true},
		"a script that has just begun": {want: Unknown, unseen: true, spoil: func(f facts) {
			f.each(func(m *member) { silence(m); addProbe(m); f.runFor(m, time.Second) })
		}},
		"an image that is being pulled": {spoil: func(f facts) { pulling(f, time.Second) }, want: Unknown, unseen: true},

		"a failure goes on": {spoil: func(f facts) { f.logs("is starting a new election") }, want: Fails},
		"a refusal goes on": {want: Fails, spoil: func(f facts) {
			f.Refusals = []evidence.Refusal{{Refusal: etcdlog.Refusal{Addr: f.Members[1].Addrs[0]}, When: evidence.Ongoing, Source: evidence.OwnerMember}}
		}},
		"a member has exited": {spoil: func(f facts) {
			setState(f.Members[1], corev1.ContainerState{Terminated: new(corev1.ContainerStateTerminated)})
		}, want: Fails},
		"a script that still waits":             {spoil: func(f facts) { f.start("/start.sh"); f.each(silence); f.each(addProbe) }, want: Fails},
		"an image that cannot be pulled":        {spoil: func(f facts) { pulling(f, time.Hour) }, want: Fails},
		"no probe passes, and no log tells why": {spoil: func(f facts) { f.each(unreadLog); f.each(addProbe) }, want: Fails},
	} {
		t.Run(name, func(t *testing.T) {
			f := working(t)
			tt.spoil(f)
			if h := healthOf(f.Facts); h.state != tt.want || (h.unseen != nil) != tt.unseen {
				t.Errorf("got %s, with %q and %v; want %s, unseen %t", h.state, h.failures, h.unseen, tt.want, tt.unseen)
			}
		})
	}
}
