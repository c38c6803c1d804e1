package txn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file makes and removes the objects around a standalone's Deployment and ConfigMap.
// It deletes only those that install made, one by one, and never the namespace, which can hold anything.

// A supporting object is one of those, with the way to its kind.
type supporting struct {
	deploy.Object
	api dynamic.ResourceInterface
}

func supportingOf(client dynamic.Interface, objects []deploy.Object) (list []supporting) {
	for _, object := range objects {
		resource, _ := meta.UnsafeGuessKindToResource(object.GetObjectKind().GroupVersionKind()) // right for these kinds
		list = append(list, supporting{object, client.Resource(resource).Namespace(object.GetNamespace())})
	}
	return list
}

func (s supporting) kind() string   { return s.GetObjectKind().GroupVersionKind().Kind }
func (s supporting) String() string { return s.kind() + " " + s.GetName() }

// optional is true of the priority, which some clusters do not allow.
func (s supporting) optional() bool { return s.kind() == "PriorityClass" }

// get returns nil if the object does not exist.
func (s supporting) get(ctx context.Context) (*unstructured.Unstructured, error) {
	have, err := s.api.Get(ctx, s.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && s.optional() {
		return nil, nil
	}
	return have, err
}

func (s supporting) create(ctx context.Context) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.Object)
	if err == nil {
		_, err = s.api.Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	}
	return err
}

// ours returns the object if install has made it, and otherwise nil.
func (s supporting) ours(ctx context.Context) (*unstructured.Unstructured, error) {
	have, err := s.get(ctx)
	if err != nil || have == nil || !clusterdns.MadeByInstall(have) {
		return nil, err
	}
	return have, nil
}

// remove deletes the object if install has made it, and fails until it has gone.
func (s supporting) remove(ctx context.Context) error {
	have, err := s.ours(ctx)
	if have == nil {
		return err
	}
	if err := s.api.Delete(ctx, s.GetName(), *metav1.NewPreconditionDeleteOptions(string(have.GetUID()))); err != nil {
		return ignoreNotFound(err)
	}
	if have, err = s.ours(ctx); have != nil {
		return errors.New("it is still there")
	}
	return err
}

// CheckNames returns an error if an object of the user's has the name of one that a standalone needs for itself.
func CheckNames(ctx context.Context, cluster kube.Cluster) error {
	for _, s := range supportingOf(cluster.Dynamic, deploy.SupportingObjects()) {
		switch have, err := s.get(ctx); {
		case err != nil:
			return err
		case have == nil:
		case have.GetDeletionTimestamp() != nil:
			return fmt.Errorf("%s is being deleted; try again when it has gone", s)
		case !clusterdns.MadeByInstall(have) && !deploy.MayBeTheUsers(s.Object):
			return fmt.Errorf("%s was not made by kubectl podptr, and the standalone needs that name; its Helm chart can use another", s)
		}
	}
	return nil
}

// createService makes a standalone's Service with these labels, and first the namespace for it.
func (c site) createService(ctx context.Context, labels map[string]string) error {
	list := supportingOf(c.Dynamic, deploy.SupportingObjects())
	namespace, service := list[0], list[1]
	if have, err := namespace.get(ctx); err != nil {
		return err
	} else if have == nil {
		c.logf("Creating %s", namespace)
		if err := namespace.create(ctx); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	c.logf("Creating %s", service)
	maps.Copy(service.GetLabels(), labels)
	return service.create(ctx)
}

// Support creates the supporting objects that are missing. Where the cluster allows no priority, t's pods do without.
func (j *Journal) Support(ctx context.Context, t *deploy.Target) error {
	for _, s := range supportingOf(j.Dynamic, deploy.SupportingObjects())[2:] {
		if have, err := s.get(ctx); err != nil {
			return err
		} else if have != nil {
			continue
		}
		err := j.apply(ctx, change{
			doing: "Creating " + s.String(), undoing: "deleting " + s.String(),
			do: func(ctx context.Context) error {
				return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error { return s.create(ctx) })
			},
			inEffect: func(ctx context.Context, _ *clusterdns.Objects) (bool, error) {
				have, err := s.ours(ctx)
				return have != nil, err
			},
			undo: func(ctx context.Context) error {
				return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error { return s.remove(ctx) })
			},
		})
		pod := &t.Deployment.Spec.Template.Spec
		switch refused := s.optional() && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)); {
		case refused && pod.PriorityClassName == s.GetName() && !j.runsWithPriority(s.GetName()):
			j.logf("Warning: podptr's pods get no high priority, so a full node may evict them: %v", err)
			pod.PriorityClassName = ""
		case err != nil && !refused:
			return fmt.Errorf("creating %s: %w", s, err)
		}
	}
	return nil
}

// runsWithPriority shows that a class exists, to a user who may not read it.
func (j *Journal) runsWithPriority(class string) bool {
	return j.found.Deployment != nil && j.found.Deployment.Spec.Template.Spec.PriorityClassName == class && j.foundCapacity.podptr.serving > 0
}

// sweep deletes a standalone's supporting objects, unless it has a Deployment or a ConfigMap.
// The Service goes last, since it has the lock, and is how the commands find what is left.
func (j *Journal) sweep(ctx context.Context) error {
	var now *clusterdns.Objects
	if err := await(ctx, func() (err error) { now, err = j.read(ctx, j.found.Service); return err }); err != nil || now.Installed() {
		return err
	}
	list := supportingOf(j.Dynamic, slices.Concat(deploy.SupportingObjects()[1:], deploy.RetiredObjects()))
	for _, s := range slices.Concat(list[1:], list[:1]) {
		logged := false
		err := await(ctx, func() error {
			if have, err := s.ours(ctx); have == nil {
				return err
			}
			if !logged {
				j.logf("Deleting %s", s)
				logged = true
			}
			if err := j.lock.check(ctx); err != nil {
				return err
			}
			return s.remove(ctx)
		})
		if err != nil {
			return fmt.Errorf("removing %s: %w\nRun uninstall to finish", s, err)
		}
	}
	return nil
}
