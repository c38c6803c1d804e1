package jointest

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/access"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

const (
	// runLabel is on all that a run makes, with the run's name as its value.
	runLabel  = "podptr.github.io/test"
	runPrefix = "podptr-test-"

	pollInterval  = 200 * time.Millisecond
	renewInterval = 2 * time.Second
)

var (
	toOwnNamespace = []access.Permission{{Verbs: "create get delete", Resource: "namespaces", Everywhere: true}}
	toTest         = []access.Permission{
		{Verbs: "create get list watch delete deletecollection", Resource: "pods"},
		{Verbs: "get", Resource: "pods/log"},
		{Verbs: "create", Resource: "pods/portforward"},
		{Verbs: "create delete", Resource: "services"},
		{Verbs: "create delete", Resource: "secrets"},
		{Verbs: "create get list patch delete", Resource: "leases.coordination.k8s.io"},
		{Verbs: "watch", Resource: "events"},
	}
)

// A workspace is all that one run makes in the cluster. It has a Lease of the run's name, which the
// run keeps renewing so that other runs can tell it from one that was killed.
type workspace struct {
	client        kubernetes.Interface
	name          string // of the run
	namespace     string
	ownsNamespace bool
}

// newWorkspace names a run in namespace or, if that is empty, in a namespace of its own.
func newWorkspace(client kubernetes.Interface, namespace string) workspace {
	w := workspace{client: client, name: runPrefix + rand.String(5), namespace: namespace}
	if namespace == "" {
		w.namespace, w.ownsNamespace = w.name, true
	}
	return w
}

func (w workspace) String() string {
	if w.ownsNamespace {
		return "namespace " + w.namespace
	}
	return fmt.Sprintf("the objects %s* in namespace %s", w.name, w.namespace)
}

func (w workspace) labels() map[string]string { return map[string]string{runLabel: w.name} }

func (w workspace) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: labels.FormatLabels(w.labels())}
}

// layout names etcd's objects. In a user's namespace they begin with the run's name, so as to
// collide with nothing.
func (w workspace) layout() etcdjoin.Layout {
	layout := etcdjoin.Layout{Namespace: w.namespace, Labels: w.labels()}
	if !w.ownsNamespace {
		layout.Prefix = w.name + "-"
	}
	return layout
}

// checkPermissions makes sure that the user can make the workspace, and remove it again.
func (w workspace) checkPermissions(ctx context.Context) error {
	if w.ownsNamespace {
		if err := access.CheckUser(ctx, w.client, w.namespace, toOwnNamespace); err != nil {
			return fmt.Errorf("cannot make a namespace for the test, and -n names none: %w", err)
		}
	}
	return access.CheckUser(ctx, w.client, w.namespace, toTest)
}

// create makes the Lease, and first the namespace if that is the run's own.
func (w workspace) create(ctx context.Context) error {
	if w.ownsNamespace {
		if err := w.createNamespace(ctx); err != nil {
			return fmt.Errorf("creating %s: %w", w, err)
		}
	}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: w.name, Labels: w.labels()},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
	}
	if _, err := w.client.CoordinationV1().Leases(w.namespace).Create(ctx, lease, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating a Lease in namespace %s: %w", w.namespace, err)
	}
	return nil
}

func (w workspace) createNamespace(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace, Labels: w.labels()}}
	namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted"
	if _, err := w.client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	// No pod is admitted until a controller has added the default ServiceAccount.
	return poll.Until(ctx, pollInterval, func(ctx context.Context) error {
		_, err := w.client.CoreV1().ServiceAccounts(w.namespace).Get(ctx, "default", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return err
		}
		return nil // any other error only keeps us from knowing
	})
}

// assignsUserIDs reports whether the namespace is OpenShift's, which gives each pod a user ID from a range and refuses any other.
// A new namespace gets its range a moment after it is made, so that is awaited where the cluster looks like OpenShift.
// A tenant may not read namespaces, and is then taken not to be on OpenShift.
func (w workspace) assignsUserIDs(ctx context.Context, hasOpenShiftDNS bool) (bool, error) {
	hasRange := func(name string) (bool, error) {
		namespace, err := kube.Read(ctx, "read namespace "+name, func() (*corev1.Namespace, error) {
			return w.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		})
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil && namespace.Annotations["openshift.io/sa.scc.uid-range"] != "", err
	}
	if w.ownsNamespace {
		defaultHasRange, err := hasRange(metav1.NamespaceDefault)
		if err != nil {
			return false, err
		}
		if hasOpenShiftDNS || defaultHasRange {
			// Without a range the pods bring their own ID, and a read that still fails is reported below.
			_ = wait.PollUntilContextTimeout(ctx, pollInterval, 15*time.Second, true, func(context.Context) (bool, error) { return hasRange(w.namespace) })
		}
	}
	return hasRange(w.namespace)
}

// keepRenewing renews the Lease until ctx ends.
func (w workspace) keepRenewing(ctx context.Context) {
	for tick := time.Tick(renewInterval); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-tick:
			patch := fmt.Appendf(nil, `{"spec": {"renewTime": %q}}`, now.UTC().Format(metav1.RFC3339Micro))
			// After a failure, the next tick tries again.
			_, _ = w.client.CoordinationV1().Leases(w.namespace).Patch(ctx, w.name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
	}
}
