package fakecluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"
)

// versions gives client-go's fake what the commands' safety rests on: each object has a UID and a
// resource version, and a write that names another fails.
type versions struct {
	tracker k8stesting.ObjectTracker
	latest  int
}

func newAPI() (*fake.Clientset, *versions) {
	api := fake.NewSimpleClientset()
	v := &versions{tracker: api.Tracker()}
	api.PrependReactor("*", "*", v.react)
	return api, v
}

// stamp gives an object that is about to be stored its next version, and a UID if it has none.
func (v *versions) stamp(object runtime.Object) runtime.Object {
	v.latest++
	m := must(meta.Accessor(object))
	if m.SetResourceVersion(strconv.Itoa(v.latest)); m.GetUID() == "" {
		m.SetUID(types.UID(fmt.Sprint("uid-", v.latest)))
	}
	return object
}

func (v *versions) react(action k8stesting.Action) (bool, runtime.Object, error) {
	resource, namespace := action.GetResource(), action.GetNamespace()
	// stored returns the object's UID, if it is the one that the request expects.
	stored := func(name string, uid types.UID, version string) (types.UID, error) {
		object, err := v.tracker.Get(resource, namespace, name)
		if err != nil {
			return "", err
		}
		m := must(meta.Accessor(object))
		if uid != "" && uid != m.GetUID() || version != "" && version != m.GetResourceVersion() {
			return "", apierrors.NewConflict(resource.GroupResource(), name, errors.New("the object has been modified"))
		}
		return m.GetUID(), nil
	}
	var err error
	switch a := action.(type) {
	case k8stesting.CreateActionImpl:
		if must(meta.Accessor(a.Object)).GetResourceVersion() != "" {
			return true, nil, apierrors.NewBadRequest("resourceVersion should not be set on objects to be created")
		}
		a.Object = v.stamp(a.Object.DeepCopyObject())
		if svc, ok := a.Object.(*corev1.Service); ok {
			svc.Spec.ClusterIP = StandaloneIP
		}
		action = a
	case k8stesting.UpdateActionImpl:
		a.Object = a.Object.DeepCopyObject()
		m := must(meta.Accessor(a.Object))
		var uid types.UID
		uid, err = stored(m.GetName(), m.GetUID(), m.GetResourceVersion())
		m.SetUID(uid)
		a.Object = v.stamp(a.Object)
		action = a
	case k8stesting.PatchActionImpl:
		var patch metav1.PartialObjectMetadata
		must(0, json.Unmarshal(a.Patch, &patch))
		_, err = stored(a.Name, patch.UID, patch.ResourceVersion)
	case k8stesting.DeleteActionImpl:
		want := ptr.Deref(a.DeleteOptions.Preconditions, metav1.Preconditions{})
		_, err = stored(a.Name, ptr.Deref(want.UID, ""), ptr.Deref(want.ResourceVersion, ""))
	}
	if err != nil {
		return true, nil, err
	}
	_, result, err := k8stesting.ObjectReaction(v.tracker)(action)
	if err == nil && action.GetVerb() == "patch" {
		err = v.tracker.Update(resource, v.stamp(result), namespace)
	}
	return true, result, err
}

// withoutVersion clears what differs between two objects that were written alike. An update with it is unconditional.
func withoutVersion[T metav1.Object](object T) T {
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetOwnerReferences(nil)
	return object
}
