package txn

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Manifest returns the part of an object's metadata that its author writes.
func Manifest(meta metav1.ObjectMeta) metav1.ObjectMeta {
	annotations := maps.Clone(meta.Annotations)
	delete(annotations, annotationRevision)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: annotations}
}

// onlyAsRead makes a deletion fail if the object has been changed or replaced since it was read.
func onlyAsRead(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
}

// A mergePatch is a JSON merge patch, in which a nil value removes its key.
type mergePatch struct {
	Metadata metadataPatch    `json:"metadata"`
	Spec     map[string]int32 `json:"spec,omitempty"`
}

type metadataPatch struct {
	ResourceVersion string             `json:"resourceVersion"` // the patch fails on any other
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

func (p mergePatch) bytes() []byte {
	text, _ := json.Marshal(p) // strings and numbers cannot fail
	return text
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
