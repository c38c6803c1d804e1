package txn

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// This file compares two readings of the objects, by the parts that a command writes and relies on.

// ownFieldManager is what the API server calls this program, after its User-Agent.
const ownFieldManager = "kubectl-podptr"

func sameDeployment(a, b *appsv1.Deployment) bool {
	if a == nil || b == nil {
		return a == b
	}
	return clusterdns.Replicas(a) == clusterdns.Replicas(b) && a.Spec.Paused == b.Spec.Paused && equality.Semantic.DeepEqual(a.Spec.Template, b.Spec.Template)
}

func sameConfigMap(a, b *corev1.ConfigMap) bool {
	if a == nil || b == nil {
		return a == b
	}
	return maps.Equal(a.Data, b.Data) && maps.EqualFunc(a.BinaryData, b.BinaryData, bytes.Equal)
}

// resultOf is like sameDeployment, but allows for the defaults that the API server adds to what was sent.
func resultOf(sent, now *appsv1.Deployment) bool {
	if sent == nil || now == nil {
		return sent == now
	}
	return clusterdns.Replicas(sent) == clusterdns.Replicas(now) && equality.Semantic.DeepDerivative(sent.Spec.Template, now.Spec.Template)
}

// differsFrom returns an error that names the first object whose content is not as in earlier, and who changed it.
func differsFrom(s, earlier *clusterdns.Objects) error {
	for _, pair := range [][2]*appsv1.Deployment{{s.Original, earlier.Original}, {s.Deployment, earlier.Deployment}} {
		switch now, then := pair[0], pair[1]; {
		case sameDeployment(now, then):
		case now == nil:
			return fmt.Errorf("somebody else has deleted Deployment %s", then.Name)
		case then != nil && clusterdns.Replicas(now) != clusterdns.Replicas(then):
			return fmt.Errorf("%s has scaled Deployment %s from %d to %d", lastWriter(now, "replicas"), now.Name, clusterdns.Replicas(then), clusterdns.Replicas(now))
		default:
			return fmt.Errorf("%s has changed Deployment %s", lastWriter(now, "template"), now.Name)
		}
	}
	switch {
	case sameConfigMap(s.ConfigMap, earlier.ConfigMap):
		return nil
	case s.ConfigMap == nil:
		return fmt.Errorf("somebody else has deleted ConfigMap %s", earlier.ConfigMap.Name)
	}
	return fmt.Errorf("%s has changed ConfigMap %s", lastWriter(s.ConfigMap, "data"), s.ConfigMap.Name)
}

// changedSince is like differsFrom, but also notices an object that was deleted and made again.
func changedSince(s, earlier *clusterdns.Objects) error {
	if err := differsFrom(s, earlier); err != nil {
		return err
	}
	then := earlier.All()
	for i, now := range s.All() {
		if now.GetUID() != then[i].GetUID() {
			return fmt.Errorf("somebody else has deleted %s and made it again", now.GetName())
		}
	}
	return nil
}

// otherWriters returns the field managers, other than this program, that have written a field.
func otherWriters(object metav1.Object, field string) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(slices.Clone(object.GetManagedFields()), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == ownFieldManager || e.Subresource == "status" || e.FieldsV1 == nil || !bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
	})
}

// lastWriter names the one of otherWriters that was the last.
func lastWriter(object metav1.Object, field string) string {
	writers := otherWriters(object, field)
	if len(writers) == 0 {
		return "somebody else"
	}
	last := slices.MaxFunc(writers, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Compare(ptr.Deref(a.Time, metav1.Time{}).Unix(), ptr.Deref(b.Time, metav1.Time{}).Unix())
	})
	return fmt.Sprintf("the field manager %q", last.Manager)
}
