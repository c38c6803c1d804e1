package jointest

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/kube/poll"
)

const removalTimeout = time.Minute

// remove deletes the workspace, however much of it exists, and waits until it has gone.
func (w workspace) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, removalTimeout, fmt.Errorf("not within %s", removalTimeout))
	defer cancel()
	core, layout := w.client.CoreV1(), w.layout()
	deletion := func(remove func(context.Context, string, metav1.DeleteOptions) error, name string) func(context.Context) error {
		return func(ctx context.Context) error { return remove(ctx, name, metav1.DeleteOptions{}) }
	}
	// A namespace would take its pods with it, but only after a pause. The Lease goes last, since
	// by it the next run finds what is left.
	steps := []func(context.Context) error{
		w.deletePods,
		deletion(core.Services(w.namespace).Delete, layout.ServiceName()),
		deletion(core.Secrets(w.namespace).Delete, layout.SecretName()),
		w.podsGone,
		deletion(w.client.CoordinationV1().Leases(w.namespace).Delete, w.name),
	}
	if w.ownsNamespace {
		steps = []func(context.Context) error{w.deletePods, deletion(core.Namespaces().Delete, w.namespace), w.namespaceGone}
	}
	for _, step := range steps {
		err := poll.Until(ctx, pollInterval, func(ctx context.Context) error {
			switch err := step(ctx); {
			case apierrors.IsNotFound(err):
				return nil
			case apierrors.IsForbidden(err):
				return poll.Permanent(err)
			default:
				return err
			}
		})
		if err != nil {
			return fmt.Errorf("could not remove %s: %w", w, err)
		}
	}
	return nil
}

func (w workspace) deletePods(ctx context.Context) error {
	return w.client.CoreV1().Pods(w.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, w.selector())
}

func (w workspace) podsGone(ctx context.Context) error {
	pods, err := w.client.CoreV1().Pods(w.namespace).List(ctx, w.selector())
	if err == nil && len(pods.Items) > 0 {
		return fmt.Errorf("pod %s on node %s is still terminating", pods.Items[0].Name, pods.Items[0].Spec.NodeName)
	}
	return err
}

func (w workspace) namespaceGone(ctx context.Context) error {
	_, err := w.client.CoreV1().Namespaces().Get(ctx, w.namespace, metav1.GetOptions{})
	if err == nil {
		return errors.New("it is still terminating")
	}
	return err
}
