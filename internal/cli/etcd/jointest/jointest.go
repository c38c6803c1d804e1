package jointest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/announce"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check"
	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/poll"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// A joinTest is one run of the command.
type joinTest struct {
	options  options
	cluster  kube.Cluster
	progress io.Writer
	report   *report

	route      remedy.RouteAdvisor
	nameserver string // in the pods' dnsConfig, or empty for cluster DNS
	domain     string
	workspace  workspace
	stopwatch  *stopwatch
	etcd       *etcdjoin.Cluster
	placement  placement // of the next pod
	holdBack   bool      // its address
	// seedLogRead is how many bytes of the seed's log belong to earlier refusals.
	seedLogRead int
	// refusalLogs are the logs that showed refusals. check would not read those of pods that have finished.
	refusalLogs bytes.Buffer
}

func (t *joinTest) logf(format string, args ...any) {
	fmt.Fprintln(t.progress, cmdutil.EscapeLines(fmt.Sprintf(format, args...)))
}

// warn reports a failure that does not change the outcome.
func (t *joinTest) warn(err error) {
	t.report.Warnings = append(t.report.Warnings, err.Error())
}

// run fills in the report. An error means that the test could not be completed.
func (t *joinTest) run(ctx context.Context) error {
	if err := t.prepare(ctx); err != nil {
		return err
	}
	// Other runs must see this one as alive until it has cleaned up.
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRenewing()
	defer func() {
		t.logf("Removing %s.", t.workspace)
		if err := t.workspace.remove(context.WithoutCancel(ctx)); err != nil {
			t.warn(err)
		}
	}()

	t.logf("Creating %s.", t.workspace)
	if err := t.workspace.create(ctx); err != nil {
		return err
	}
	go t.workspace.keepRenewing(renewing)
	if err := t.startSeed(ctx); err != nil {
		return err
	}
	defer t.etcd.Close()

	err := t.joinFromEachNode(ctx)
	if t.report.refused() > 0 && ctx.Err() == nil {
		t.explainRefusals(ctx)
	}
	// Where members are refused for want of podptr, there is no limit to speak of.
	if err == nil && (t.report.refused() == 0 || t.route.PodptrServer() != nil) {
		if err := t.measureLimit(ctx); err != nil {
			t.warn(fmt.Errorf("could not measure the limit: %w", err))
		}
	}
	t.report.dropDisprovedFindings()
	return err
}

// prepare makes sure that the test can be run and can mean something, before it makes anything.
func (t *joinTest) prepare(ctx context.Context) error {
	var namespace string
	if t.cluster.NamespaceGiven { // not the context's, where the user would not expect our pods
		namespace = t.cluster.Namespace
	}
	t.workspace = newWorkspace(t.cluster.Client, namespace)
	t.report.Namespace = t.workspace.namespace
	if err := t.workspace.checkPermissions(ctx); err != nil {
		return err
	}
	if err := t.removeLeftovers(ctx); err != nil {
		return err
	}
	return t.chooseRoute(ctx)
}

func (t *joinTest) startSeed(ctx context.Context) error {
	layout := t.workspace.layout()
	layout.Image = t.options.image
	layout.Domain = layout.ServiceDomain(t.domain)
	wildcard := "*." + layout.Domain
	t.logf("Starting etcd from %s.", layout.Image)
	t.logf("  its peer certificate has only the name %s", wildcard)

	ca, err := pki.NewCA(t.workspace.name)
	if err != nil {
		return err
	}
	tls, err := ca.SecretData("etcd", wildcard)
	if err != nil {
		return err
	}
	if err := layout.Create(ctx, t.cluster.Client, layout.Service(), tls); err != nil {
		return err
	}
	if t.stopwatch, err = startStopwatch(ctx, t.workspace); err != nil {
		return err
	}
	clusterDNS, found := t.route.ClusterDNS.Get()
	assignsUser, err := t.workspace.assignsUserIDs(ctx, found && clusterDNS.Service.Namespace == "openshift-dns")
	if err != nil {
		return err
	}
	t.etcd, err = etcdjoin.Start(ctx, etcdjoin.Options{
		Layout:     layout,
		Client:     t.cluster.Client,
		Dial:       t.cluster.Dial,
		ClientHost: "127.0.0.1", // for port-forwarding alone, so that no other pod can use this etcd
		EditPod: func(pod *corev1.Pod) error {
			restrict(&pod.Spec, !assignsUser)
			addProbes(&pod.Spec.Containers[0])
			t.useNameserver(&pod.Spec)
			if err := t.options.overrides.Apply(&pod.ObjectMeta, &pod.Spec); err != nil {
				return err
			}
			t.placement.apply(&pod.Spec)
			if t.holdBack {
				holdBackAddress(&pod.Spec)
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	t.report.SeedNode = t.etcd.Seed.Spec.NodeName
	t.logf("  the seed, its first member, runs on %s", t.report.SeedNode)
	t.report.AnnouncedBy = announce.Network(t.etcd.Seed)
	t.logf("%s", remedy.Announcements(t.report.AnnouncedBy))
	return nil
}

// explainRefusals has check look at the seed and the refused members, whose pods are still there.
func (t *joinTest) explainRefusals(ctx context.Context) {
	t.logf("Looking for the cause.")
	t.awaitRefusedPods(ctx)
	findings, err := check.Findings(ctx, t.cluster, t.workspace.namespace, t.workspace.layout().ServiceName(), &t.refusalLogs)
	if err != nil {
		t.warn(fmt.Errorf("could not look for the cause: %w", err))
	}
	t.report.Findings = append(t.report.Findings, findings...)
}

// awaitRefusedPods waits a little for those pods to finish. The kubelet says so a moment after etcd
// has exited, and until then check would take them for members that DNS ought to know.
func (t *joinTest) awaitRefusedPods(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, j := range t.report.Joins {
		if j.Result != resultRefused {
			continue
		}
		_ = poll.Until(ctx, pollInterval, func(ctx context.Context) error { // check can do without
			pod, err := t.etcd.Pod(ctx, j.Member)
			if err == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
				return errors.New("it has not finished")
			}
			return err
		})
	}
}
