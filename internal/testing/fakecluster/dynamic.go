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
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
	client.PrependReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		switch a := action.(type) {
		case k8stesting.CreateActionImpl:
			sent := a.Object.(*unstructured.Unstructured)
			a.Object = must(scheme.Scheme.New(sent.GroupVersionKind()))
			must(0, runtime.DefaultUnstructuredConverter.FromUnstructured(sent.Object, a.Object))
			a.Object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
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
