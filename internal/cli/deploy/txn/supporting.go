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

// optional is true of the objects that podptr can do without, and to which a user may have no right.
func (s supporting) optional() bool {
	return slices.Contains([]string{"PriorityClass", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}, s.kind())
}

// mayBeUnknown reports whether err is only that the user may not read an optional object.
func (s supporting) mayBeUnknown(err error) bool { return s.optional() && apierrors.IsForbidden(err) }

// get returns nil if the object does not exist.
func (s supporting) get(ctx context.Context) (*unstructured.Unstructured, error) {
	have, err := kube.Read(ctx, "read "+s.String(), func() (*unstructured.Unstructured, error) { return s.api.Get(ctx, s.GetName(), metav1.GetOptions{}) })
	return have, ignoreNotFound(err)
}

func (s supporting) create(ctx context.Context) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.Object)
	if err == nil {
		_, err = s.api.Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	}
	return err
}

// update gives have, as it was read, the object's spec.
func (s supporting) update(ctx context.Context, have *unstructured.Unstructured) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.Object)
	if err == nil {
		have.Object["spec"] = content["spec"]
		_, err = s.api.Update(ctx, have, metav1.UpdateOptions{})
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
		case err != nil && !s.mayBeUnknown(err):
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
		have, readErr := s.get(ctx)
		if readErr != nil && !s.mayBeUnknown(readErr) {
			return readErr
		} else if have != nil {
			continue
		}
		err := j.apply(ctx, j.creating(s))
		pod := &t.Deployment.Spec.Template.Spec
		switch refused := s.optional() && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)); {
		case refused && pod.PriorityClassName == s.GetName() && !j.runsWithPriority(s.GetName()):
			j.logf("Warning: podptr's pods get no high priority, so a full node may evict them: %v", err)
			pod.PriorityClassName = ""
		case s.optional() && apierrors.IsAlreadyExists(err): // the user may create it, but not read it
			j.changes = j.changes[:len(j.changes)-1]
			j.logf("  it exists already: %v", readErr)
		case err != nil && !refused:
			return fmt.Errorf("creating %s: %w", s, err)
		}
	}
	return nil
}

// creating is the change that makes s.
func (j *Journal) creating(s supporting) change {
	return change{
		doing: "Creating " + s.String(), undoing: "deleting " + s.String(),
		do: func(ctx context.Context) error {
			return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error { return s.create(ctx) })
		},
		inEffect: func(ctx context.Context, _ *clusterdns.Objects) (bool, error) {
			have, err := j.deletable(ctx, s)
			return have != nil, err
		},
		undo: func(ctx context.Context) error {
			return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error { return s.remove(ctx) })
		},
	}
}

// runsWithPriority shows that a class exists, to a user who may not read it.
func (j *Journal) runsWithPriority(class string) bool {
	return j.found.Deployment != nil && j.found.Deployment.Spec.Template.Spec.PriorityClassName == class && j.foundCapacity.podptr.serving > 0
}

// sweep deletes a standalone's supporting objects, unless it has a Deployment or a ConfigMap.
func (j *Journal) sweep(ctx context.Context) error {
	var now *clusterdns.Objects
	if err := await(ctx, func() (err error) { now, err = j.read(ctx, j.found.Service); return err }); err != nil || now.Installed() {
		return err
	}
	for _, s := range supportingOf(j.Dynamic, inOrderOfRemoval()) {
		logged := false
		err := await(ctx, func() error {
			if have, err := j.deletable(ctx, s); have == nil {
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

// inOrderOfRemoval returns the supporting objects but for the namespace. The Service goes last, since
// it has the lock, and is how the commands find what is left.
func inOrderOfRemoval() []deploy.Object {
	all := deploy.SupportingObjects()
	return slices.Concat(all[2:], deploy.RetiredObjects(), all[1:2])
}

// deletable is like [supporting.ours]. An optional object that the user may not read stays, with a warning.
func (c site) deletable(ctx context.Context, s supporting) (*unstructured.Unstructured, error) {
	have, err := s.ours(ctx)
	if s.mayBeUnknown(err) {
		c.logf("Warning: %s stays, if there is one: %v", s, err)
		return nil, nil
	}
	return have, err
}
