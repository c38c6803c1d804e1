package clusterdns

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/podstatus"
)

// This file has the reads of a Scope with Health.

// reloadLogLines is how far back the outcome of the last reload is looked for.
const reloadLogLines = 5000

// examine asks each replica of cluster DNS and of the subject a question, and finds out why any is not ready.
func (l *loader) examine(ctx context.Context) {
	subject, found := l.Subject().Get()
	if cluster, ok := l.ClusterDNS.Get(); ok && cluster != subject {
		l.examineReplicas(ctx, cluster)
	}
	if !found {
		return
	}
	l.examineReplicas(ctx, subject)
	// A standalone cannot be blamed for what cluster DNS should answer, and does not.
	if subject.IsStandalone() && (l.ClusterDNS.Value().Serves() || l.HasNoDNSPods()) {
		eachReplica(subject.Ready(), func(o *Observation) {
			if o.Corefile != nil && o.WrongAnswer == nil {
				o.WrongAnswer = onlyWrongAnswer(NewProber(l.cluster, l.Snapshot).CheckUpstream(ctx, o.Replica, subject.Service, o.Corefile))
			}
		})
	}
	if f := subject.Corefile(); f != nil {
		missing, err := MissingObjects(ctx, l.cluster.Client, f.File)
		subject.MissingObjects = missing
		l.note(err)
	}
}

func (l *loader) examineReplicas(ctx context.Context, s *Server) {
	eachReplica(s.Replicas, func(o *Observation) {
		if o.Metrics.FailedReloads > 0 {
			o.FailedReload = l.lastReloadFailure(ctx, o)
		}
		if !o.Ready() {
			o.NotReady = cmp.Or(podstatus.Diagnose(ctx, l.cluster.Client, o.Pod), fmt.Errorf("pod %s is not ready", o.Pod.Name))
		} else if o.Corefile != nil {
			o.WrongAnswer = onlyWrongAnswer(o.CheckAnswer(ctx, l.cluster.Dial, s.Service, o.Corefile))
		}
	})
}

// onlyWrongAnswer drops the failure to ask at all, which the replica's metrics report already.
func onlyWrongAnswer(err error) error {
	if IsWrongAnswer(err) {
		return err
	}
	return nil
}

// Serves reports whether some replica is ready, and was not seen to answer wrongly. It accepts nil.
func (s *Server) Serves() bool {
	return slices.ContainsFunc(s.Ready(), func(o *Observation) bool { return o.WrongAnswer == nil })
}

func (l *loader) listPolicies(ctx context.Context, s *Server) Part[[]networkingv1.NetworkPolicy] {
	policies, err := kube.Read(ctx, "list the NetworkPolicies of namespace "+s.Service.Namespace, func() ([]networkingv1.NetworkPolicy, error) {
		list, err := l.cluster.Client.NetworkingV1().NetworkPolicies(s.Service.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return list.Items, nil
	})
	return partOf(l, policies, err)
}

// lastReloadFailure goes by the log, since the metric does not show whether a later reload succeeded.
func (l *loader) lastReloadFailure(ctx context.Context, o *Observation) string {
	options := &corev1.PodLogOptions{Container: o.Container().Name, TailLines: new(int64(reloadLogLines))}
	log, err := kube.Read(ctx, "read the log of pod "+o.Pod.Name+", in which a reload has failed", func() ([]byte, error) {
		return l.cluster.Client.CoreV1().Pods(o.Pod.Namespace).GetLogs(o.Pod.Name, options).DoRaw(ctx)
	})
	l.note(err)
	for _, line := range slices.Backward(strings.Split(string(log), "\n")) {
		var record struct{ Msg string } // under -log-format json
		if json.Unmarshal([]byte(line), &record) == nil {
			line = record.Msg
		}
		if line == "[INFO] Reloading complete" {
			break
		}
		if cause, ok := strings.CutPrefix(strings.TrimPrefix(line, "[ERROR] plugin/reload: "), "Corefile changed but reload failed: "); ok {
			return cause
		}
	}
	return ""
}

// MissingObjects returns the namespaces and Services that podptr's options in f name, and that are known not to exist.
// Where the namespace is missing, Service is empty. The error is that of a lookup that could not be made.
func MissingObjects(ctx context.Context, client kubernetes.Interface, f *corefile.File) (missing []corefile.Reference, failure error) {
	for _, ref := range f.References() {
		_, err := kube.Read(ctx, "read namespace "+ref.Namespace, func() (*corev1.Namespace, error) {
			return client.CoreV1().Namespaces().Get(ctx, ref.Namespace, metav1.GetOptions{})
		})
		if apierrors.IsNotFound(err) {
			ref.Service = ""
		} else if ref.Service != "" && (err == nil || apierrors.IsForbidden(err)) {
			_, err = kube.Read(ctx, "read Service "+ref.Namespace+"/"+ref.Service, func() (*corev1.Service, error) {
				return client.CoreV1().Services(ref.Namespace).Get(ctx, ref.Service, metav1.GetOptions{})
			})
		}
		if apierrors.IsNotFound(err) {
			missing = append(missing, ref)
		} else {
			failure = cmp.Or(failure, err)
		}
	}
	return missing, failure
}
