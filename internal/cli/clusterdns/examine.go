package clusterdns

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube/access"
	"github.com/podptr/podptr/internal/cli/kube/podstatus"
)

// This file has the reads that only some commands need.

const (
	// sampleSize pods are enough to see which reverse zones a cluster's pods are in.
	sampleSize = 500
	// reloadLogLines is how far back the outcome of the last reload is looked for.
	reloadLogLines = 5000
)

var toRunPodptr = []access.Permission{
	{Verbs: "list watch", Resource: "pods", Everywhere: true},
	{Verbs: "list watch", Resource: "services", Everywhere: true},
}

// readAccount adds the rights that the ServiceAccount of s would lack for podptr.
func (d *Describer) readAccount(ctx context.Context, s *Server) {
	if s != nil && s.Deployment != nil {
		account := cmp.Or(s.Deployment.Spec.Template.Spec.ServiceAccountName, "default")
		s.AccountLacks, s.AccountErr = access.AccountLacks(ctx, d.cluster.Client, s.Service.Namespace, account, toRunPodptr)
	}
}

// SamplePods adds more pods' addresses to cluster DNS, for a Corefile that is to serve their reverse zones.
func (d *Describer) SamplePods(ctx context.Context) error {
	s := d.Cluster
	if s == nil || s.Deployment == nil {
		return nil
	}
	page, err := d.cluster.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: sampleSize})
	if apierrors.IsForbidden(err) { // a user who may only uninstall
		return nil
	} else if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	for _, pod := range page.Items {
		s.Addresses = append(s.Addresses, OwnAddresses(&pod)...)
	}
	return nil
}

// Examine asks each replica of s a question, finds out why any is not ready, and reads the network policies around them.
func (d *Describer) Examine(ctx context.Context, s *Server) {
	client := d.cluster.Client
	eachReplica(s.Replicas, func(o *Observation) {
		if o.Metrics.FailedReloads > 0 {
			o.FailedReload = d.lastReloadFailure(ctx, o)
		}
		if !o.Ready() {
			o.NotReady = cmp.Or(podstatus.Diagnose(ctx, client, o.Pod), fmt.Errorf("pod %s is not ready", o.Pod.Name))
		} else if o.Corefile != nil {
			if err := o.CheckAnswer(ctx, d.cluster.Dial, s.Service, o.Corefile); IsWrongAnswer(err) {
				o.WrongAnswer = err
			}
		}
	})
	// A standalone cannot be blamed for what cluster DNS does not answer itself.
	if s.IsStandalone() && slices.ContainsFunc(d.Cluster.Ready(), func(o *Observation) bool { return o.WrongAnswer == nil }) {
		eachReplica(s.Ready(), func(o *Observation) {
			if o.Corefile != nil && o.WrongAnswer == nil {
				if err := d.CheckPassingOn(ctx, o.Replica, o.Corefile); IsWrongAnswer(err) {
					o.WrongAnswer = err
				}
			}
		})
	}
	d.ReadPolicies(ctx, s)
}

// ReadPolicies sets s.Policies, unless the user may not list them.
func (d *Describer) ReadPolicies(ctx context.Context, s *Server) {
	if list, err := d.cluster.Client.NetworkingV1().NetworkPolicies(s.Service.Namespace).List(ctx, metav1.ListOptions{}); err == nil {
		s.Policies = list.Items
	}
}

// lastReloadFailure goes by the log, since the metric does not show whether a later reload succeeded.
func (d *Describer) lastReloadFailure(ctx context.Context, o *Observation) string {
	options := &corev1.PodLogOptions{Container: o.Container().Name, TailLines: new(int64(reloadLogLines))}
	log, _ := d.cluster.Client.CoreV1().Pods(o.Pod.Namespace).GetLogs(o.Pod.Name, options).DoRaw(ctx) // without it, nothing is known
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

// MissingObjects returns the namespaces and Services that podptr's options in f name, and that do not exist.
// Where the namespace is missing, Service is empty. What the user may not read is taken to exist.
func (d *Describer) MissingObjects(ctx context.Context, f *corefile.File) (missing []corefile.Reference) {
	core := d.cluster.Client.CoreV1()
	for _, ref := range f.References() {
		_, err := core.Namespaces().Get(ctx, ref.Namespace, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			ref.Service = ""
		} else if ref.Service != "" {
			_, err = core.Services(ref.Namespace).Get(ctx, ref.Service, metav1.GetOptions{})
		}
		if apierrors.IsNotFound(err) {
			missing = append(missing, ref)
		}
	}
	return missing
}
