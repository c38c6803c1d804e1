package jointest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// killedAfter is how long a run's Lease must go unrenewed for the run to count as killed.
const killedAfter = 5 * renewInterval

// otherRuns returns the workspaces in the cluster, or those in namespace if the user may not see more.
func otherRuns(ctx context.Context, client kubernetes.Interface, namespace string) ([]workspace, error) {
	labelled := metav1.ListOptions{LabelSelector: runLabel}
	// The label alone would also match a user's object that was copied from one of ours.
	ours := func(meta metav1.ObjectMeta) bool {
		return strings.HasPrefix(meta.Name, runPrefix) && meta.Labels[runLabel] == meta.Name && meta.DeletionTimestamp == nil
	}
	var runs []workspace

	namespaces, err := kube.Read(ctx, "list the namespaces", func() (*corev1.NamespaceList, error) { return client.CoreV1().Namespaces().List(ctx, labelled) })
	switch {
	case err == nil:
		for _, ns := range namespaces.Items {
			if ours(ns.ObjectMeta) {
				runs = append(runs, workspace{client: client, name: ns.Name, namespace: ns.Name, ownsNamespace: true})
			}
		}
	case !apierrors.IsForbidden(err):
		return nil, err
	}

	listLeases := func(namespace string) (*coordinationv1.LeaseList, error) {
		return kube.Read(ctx, "list the Leases", func() (*coordinationv1.LeaseList, error) {
			return client.CoordinationV1().Leases(namespace).List(ctx, labelled)
		})
	}
	leases, err := listLeases(metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		leases, err = listLeases(namespace)
	}
	if err != nil {
		return nil, err
	}
	for _, lease := range leases.Items {
		if ours(lease.ObjectMeta) && lease.Namespace != lease.Name { // not in a run's own namespace
			runs = append(runs, workspace{client: client, name: lease.Name, namespace: lease.Namespace})
		}
	}
	return runs, nil
}

// killedRuns returns those of runs whose Lease does not change for killedAfter. It watches for a
// change, since the time in a Lease comes from another machine's clock.
func killedRuns(ctx context.Context, runs []workspace) ([]workspace, error) {
	silent := map[workspace]time.Time{} // with the renewal first seen
	for _, w := range runs {
		// A run that we may not look at is not ours to judge. One that was found by its Lease, and has
		// none now, has just ended.
		if renewed, err := w.lastRenewal(ctx); err == nil && (w.ownsNamespace || !renewed.IsZero()) {
			silent[w] = renewed
		}
	}
	start := time.Now()
	err := poll.Until(ctx, time.Second, func(ctx context.Context) error {
		maps.DeleteFunc(silent, func(w workspace, first time.Time) bool {
			renewed, err := w.lastRenewal(ctx)
			return err != nil || !renewed.Equal(first)
		})
		if len(silent) > 0 && time.Since(start) < killedAfter {
			return errors.New("waiting to see whether another run is alive")
		}
		return nil
	})
	return slices.DeleteFunc(slices.Clone(runs), func(w workspace) bool { _, killed := silent[w]; return !killed }), err
}

// lastRenewal is zero if the run has no Lease.
func (w workspace) lastRenewal(ctx context.Context) (time.Time, error) {
	lease, err := w.client.CoordinationV1().Leases(w.namespace).Get(ctx, w.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || err == nil && lease.Spec.RenewTime == nil:
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, err
	}
	return lease.Spec.RenewTime.Time, nil
}

// removeLeftovers removes what killed runs left, which could otherwise use up a quota.
func (t *joinTest) removeLeftovers(ctx context.Context) error {
	runs, err := otherRuns(ctx, t.cluster.Client, t.workspace.namespace)
	if err != nil {
		return fmt.Errorf("looking for what earlier runs left: %w", err)
	}
	for _, w := range runs {
		t.logf("Found %s, of another run. Waiting up to %s for a sign of life.", w, killedAfter)
	}
	killed, err := killedRuns(ctx, runs)
	if err != nil {
		return err
	}
	for _, w := range killed {
		t.logf("Removing %s, which a killed run left.", w)
		if err := w.remove(ctx); err != nil {
			t.warn(err)
		}
	}
	return nil
}
