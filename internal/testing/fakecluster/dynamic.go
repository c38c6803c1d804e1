package fakecluster

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	k8stesting "k8s.io/client-go/testing"
)

// dynamicClient reaches the same objects as the typed one, through the same hooks.
func (w *World) dynamicClient() dynamic.Interface {
	listKinds := map[schema.GroupVersionResource]string{}
	for _, kind := range []string{"apps/Deployment", "apps/StatefulSet", "apps/DaemonSet", "apps/ReplicaSet", "batch/CronJob", "batch/Job", "/ReplicationController"} {
		group, kind, _ := strings.Cut(kind, "/")
		resource, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: group, Version: "v1", Kind: kind})
		listKinds[resource] = kind + "List"
	}
	client := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), listKinds) // far quicker to make than one of the whole scheme
	client.PrependReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		switch a := action.(type) {
		case k8stesting.CreateActionImpl:
			a.Object = typed(a.Object)
			action = a
		case k8stesting.UpdateActionImpl:
			a.Object = typed(a.Object)
			action = a
		case k8stesting.ListActionImpl:
			a.Kind.Kind = strings.TrimSuffix(a.Kind.Kind, "List")
			action = a
		}
		_, result, err := w.react(action)
		if err != nil || result == nil {
			return true, nil, err
		}
		if !meta.IsListType(result) {
			return true, untyped(result), nil
		}
		list := &unstructured.UnstructuredList{}
		for _, item := range must(meta.ExtractList(result)) {
			list.Items = append(list.Items, *untyped(item))
		}
		return true, list, nil
	})
	return client
}

func untyped(object runtime.Object) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	must(0, scheme.Scheme.Convert(object, u, nil))
	return u
}

func typed(object runtime.Object) runtime.Object {
	sent := object.(*unstructured.Unstructured)
	object = must(scheme.Scheme.New(sent.GroupVersionKind()))
	must(0, runtime.DefaultUnstructuredConverter.FromUnstructured(sent.Object, object))
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return object
}
