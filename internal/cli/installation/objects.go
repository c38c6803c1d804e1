package installation

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// objects is the part of a typed client that acts on the installation's object of its kind.
type objects[T metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func remove[T metav1.Object](ctx context.Context, api objects[T]) error {
	return ignoreNotFound(api.Delete(ctx, Name, metav1.DeleteOptions{}))
}

// modify applies edit to the latest version of the object.
func modify[T metav1.Object](ctx context.Context, api objects[T], edit func(T) error) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		object, err := api.Get(ctx, Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := edit(object); err != nil {
			return err
		}
		_, err = api.Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
}

// A deploymentPatch is a JSON merge patch, in which a nil value removes its key.
type deploymentPatch struct {
	Metadata metadataPatch    `json:"metadata"`
	Spec     map[string]int32 `json:"spec,omitempty"`
}

type metadataPatch struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"` // if set, the patch fails on any other
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

func (c *Cluster) patch(ctx context.Context, deployment string, patch deploymentPatch) error {
	text, err := json.Marshal(patch)
	if err == nil {
		_, err = c.deployments().Patch(ctx, deployment, types.MergePatchType, text, metav1.PatchOptions{})
	}
	return err
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
