package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/podstatus"
)

// reloadLogLines is how far back the outcome of the last reload is looked for.
const reloadLogLines = 5000

// An observation is what could be learnt about one replica.
type observation struct {
	clusterdns.Replica
	config clusterdns.Config // zero if the pod's Corefile is not from a ConfigMap

	corefile    *corefile.File // nil if it cannot be read
	corefileErr error          // set only if CoreDNS could not read it either

	metrics    clusterdns.Metrics
	metricsErr error

	notReady     error  // why not, if the pod is not ready
	wrongAnswer  error  // if it is ready but of no use
	failedReload string // the log's line, if the last reload failed
}

func observeAll(ctx context.Context, c *installation.Cluster, svc *corev1.Service) ([]*observation, error) {
	list, err := clusterdns.ListReplicas(ctx, c.Client, svc)
	if err != nil {
		return nil, err
	}
	list = slices.DeleteFunc(list, func(r clusterdns.Replica) bool { return installation.IsTrial(r.Pod) })
	seen := make([]*observation, len(list))
	var group errgroup.Group
	group.SetLimit(installation.ParallelRequests)
	for i, r := range list {
		group.Go(func() error {
			seen[i] = observe(ctx, c, svc, r)
			return nil
		})
	}
	return seen, group.Wait()
}

func observe(ctx context.Context, c *installation.Cluster, svc *corev1.Service, r clusterdns.Replica) *observation {
	o := &observation{Replica: r}
	config, cm, err := clusterdns.ReadConfig(ctx, c.Client, r.Pod.Namespace, &r.Pod.Spec)
	o.config = config
	if apierrors.IsNotFound(err) {
		o.corefileErr = err
	} else if err == nil {
		if o.corefile, err = config.Parse(cm, r.DNSPort); !errors.As(err, new(corefile.DomainError)) {
			o.corefileErr = err
		}
	}

	o.metrics, o.metricsErr = r.Metrics(ctx, c.Dial, o.corefile)
	if o.metrics.FailedReloads > 0 {
		o.failedReload = lastReloadFailure(ctx, c, r.Pod, o.container().Name)
	}
	if !r.Ready() {
		o.notReady = cmp.Or(podstatus.Diagnose(ctx, c.Client, r.Pod), fmt.Errorf("pod %s is not ready", r.Pod.Name))
	} else if o.corefile != nil {
		if err := c.CheckAnswer(ctx, r, svc, o.corefile); installation.IsWrongAnswer(err) {
			o.wrongAnswer = err
		}
	}
	return o
}

// lastReloadFailure goes by the log, since the metric does not show whether a later reload succeeded.
func lastReloadFailure(ctx context.Context, c *installation.Cluster, pod *corev1.Pod, container string) string {
	options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(reloadLogLines))}
	log, _ := c.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx) // without it, nothing is known
	for _, line := range slices.Backward(strings.Split(string(log), "\n")) {
		if strings.HasPrefix(line, "[INFO] Reloading complete") {
			break
		}
		if cause, ok := strings.CutPrefix(line, "[ERROR] plugin/reload: Corefile changed but reload failed: "); ok {
			return cause
		}
	}
	return ""
}

func (o *observation) container() *corev1.Container {
	return &o.Pod.Spec.Containers[o.config.Container]
}

func (o *observation) serves() bool { return o.Ready() && o.wrongAnswer == nil }

// runsOurImage is false if the image is another build of CoreDNS, or if that cannot be told.
func (o *observation) runsOurImage() bool { return strings.Contains(o.metrics.Revision, "-podptr.") }

func (o *observation) meantToHavePodptr() bool {
	return o.metrics.Podptr || o.runsOurImage() || o.corefile != nil && o.corefile.HasPodptr()
}

func (o *observation) row() Replica {
	m := o.metrics
	row := Replica{
		Pod: o.Pod.Name, Node: o.Pod.Spec.NodeName, Image: o.container().Image, Ready: o.Ready(),
		Version: cmp.Or(m.Version, "unknown"), Podptr: "synced", Waits: m.Waits,
	}
	if o.runsOurImage() {
		row.Version = m.Revision
	}
	switch {
	case o.metricsErr != nil:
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
