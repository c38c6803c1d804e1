package installation

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

var errChangedMeanwhile = errors.New("someone else changed Deployment " + Name + " meanwhile; run the command again")

// objects is the part of a typed client that acts on the installation's object of its kind.
type objects[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func creation[T any](kind string, api objects[T], object T) change {
	return change{
		doing:   "Creating " + kind + " " + Name,
		undoing: "deleting " + kind + " " + Name,
		do: func(ctx context.Context) error {
			_, err := api.Create(ctx, object, metav1.CreateOptions{})
			return err
		},
		undo: func(ctx context.Context) error { return remove(ctx, api) },
	}
}

func remove[T any](ctx context.Context, api objects[T]) error {
	return ignoreNotFound(api.Delete(ctx, Name, metav1.DeleteOptions{}))
}

// modify applies edit to the latest version of the object.
func modify[T any](ctx context.Context, api objects[T], edit func(T) error) error {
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

// Remove deletes the installation.
func (c *Cluster) Remove(ctx context.Context) error {
	return write(ctx, func(ctx context.Context) error {
		if err := remove(ctx, c.deployments()); err != nil {
			return err
		}
		if err := c.RemoveTrials(ctx); err != nil {
			return err
		}
		return remove(ctx, c.configMaps())
	})
}
