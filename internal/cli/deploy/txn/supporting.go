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

// supportingNames returns the supporting objects, for uses in which the two kinds of standalone do not differ.
func supportingNames() []deploy.Object { return deploy.SupportingObjects(clusterdns.DirectOnly) }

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
	for _, s := range supportingOf(cluster.Dynamic, supportingNames()) {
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
	list := supportingOf(c.Dynamic, supportingNames())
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
