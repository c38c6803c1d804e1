package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/podstatus"
)

// reloadLogLines is how far back the outcome of the last reload is looked for.
const reloadLogLines = 5000

// An observation is a replica's description, with what only this command looks into.
type observation struct {
	*clusterdns.Observation
	notReady     error  // why not, if the pod is not ready
	wrongAnswer  error  // if it is ready but of no use
	failedReload string // the log's line, if the last reload failed
}

func observeAll(ctx context.Context, c *installation.Cluster, server *clusterdns.Server) []*observation {
	seen := make([]*observation, len(server.Replicas))
	var group errgroup.Group
	group.SetLimit(clusterdns.ParallelRequests)
	for i, described := range server.Replicas {
		o := &observation{Observation: described}
		seen[i] = o
		group.Go(func() error {
			if o.Metrics.FailedReloads > 0 {
				o.failedReload = lastReloadFailure(ctx, c, o.Pod, o.Container().Name)
			}
			if !o.Ready() {
				o.notReady = cmp.Or(podstatus.Diagnose(ctx, c.Client, o.Pod), fmt.Errorf("pod %s is not ready", o.Pod.Name))
			} else if o.Corefile != nil {
				if err := c.CheckAnswer(ctx, o.Replica, server.Service, o.Corefile); installation.IsWrongAnswer(err) {
					o.wrongAnswer = err
				}
			}
			return nil
		})
	}
	_ = group.Wait() // errors are in the observations
	return seen
}

// lastReloadFailure goes by the log, since the metric does not show whether a later reload succeeded.
func lastReloadFailure(ctx context.Context, c *installation.Cluster, pod *corev1.Pod, container string) string {
	options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(reloadLogLines))}
	log, _ := c.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx) // without it, nothing is known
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

func (o *observation) serves() bool { return o.Ready() && o.wrongAnswer == nil }

func (o *observation) meantToHavePodptr() bool {
	return o.Metrics.Podptr || o.RunsOurImage() || o.Corefile != nil && o.Corefile.HasPodptr()
}

func (o *observation) row() Replica {
	m := o.Metrics
	row := Replica{
		Pod: o.Pod.Name, Node: o.Pod.Spec.NodeName, Image: o.Container().Image, Ready: o.Ready(),
		Version: cmp.Or(m.Version, "unknown"), Podptr: "synced", Waits: m.Waits,
	}
	if o.RunsOurImage() {
		row.Version = m.Revision
	}
	switch {
	case o.MetricsErr != nil:
		row.Podptr = "unknown"
	case !m.Podptr:
		row.Podptr = "absent"
	case !m.Synced:
		row.Podptr = "syncing"
	case !m.WatchHealthy:
		row.Podptr = "stale"
	}
	if m.Synced {
		row.Members = &m.Members
	}
	return row
}
