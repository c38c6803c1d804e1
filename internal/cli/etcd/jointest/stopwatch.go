package jointest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// A stopwatch times how long after etcd's start the kubelet reports a pod's address. It notes when
// the news of each arrives here: the API's own times are whole seconds, and by the node's clock.
type stopwatch struct {
	mu                 sync.Mutex
	started, addressed map[string]time.Time // by pod
}

// startStopwatch watches the workspace's pods and the kubelets' events until ctx ends.
func startStopwatch(ctx context.Context, w workspace) (*stopwatch, error) {
	s := &stopwatch{started: map[string]time.Time{}, addressed: map[string]time.Time{}}
	pods, err := w.client.CoreV1().Pods(w.namespace).Watch(ctx, w.selector())
	if err != nil {
		return nil, fmt.Errorf("watching pods: %w", err)
	}
	s.follow(ctx, pods)
	events, err := w.client.CoreV1().Events(w.namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "reason=Started"})
	if err != nil {
		return nil, fmt.Errorf("watching events: %w", err)
	}
	s.follow(ctx, events)
	return s, nil
}

func (s *stopwatch) follow(ctx context.Context, changes watch.Interface) {
	context.AfterFunc(ctx, changes.Stop)
	go func() {
		for change := range changes.ResultChan() {
			switch object := change.Object.(type) {
			case *corev1.Pod:
				if object.Status.PodIP != "" {
					s.noteFirst(s.addressed, object.Name)
				}
			case *corev1.Event:
				if object.InvolvedObject.FieldPath == "spec.containers{"+etcdjoin.Container+"}" {
					s.noteFirst(s.started, object.InvolvedObject.Name)
				}
			}
		}
	}()
}

func (s *stopwatch) noteFirst(times map[string]time.Time, pod string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if times[pod].IsZero() {
		times[pod] = time.Now()
	}
}

// addressDelay returns the time for a pod that has started. It is zero if the address came first,
// and unknown if either piece of news was lost: a kubelet under load drops events.
func (s *stopwatch) addressDelay(ctx context.Context, pod string) (delay time.Duration, known bool) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // the watches may be a moment behind the caller
	defer cancel()
	err := poll.Until(ctx, pollInterval, func(context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.started[pod].IsZero() || s.addressed[pod].IsZero() {
			return errors.New("not seen")
		}
		delay = max(0, s.addressed[pod].Sub(s.started[pod]))
		return nil
	})
	return delay, err == nil
}
