package deploy

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/podptr/podptr/deploy/direct"
	"github.com/podptr/podptr/deploy/standalone"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// This file reads the shipped manifests of the two kinds of standalone.

// An Object is one that can be sent to the API server, or printed.
type Object interface {
	runtime.Object
	metav1.Object
}

// shipped has the manifests of each kind. Callers must copy what they change.
var shipped = map[clusterdns.Mode]func() (*appsv1.Deployment, []Object){
	clusterdns.DirectOnly:        sync.OnceValues(func() (*appsv1.Deployment, []Object) { return readManifests(direct.Files) }),
	clusterdns.ForwardingCapable: sync.OnceValues(func() (*appsv1.Deployment, []Object) { return readManifests(standalone.Files) }),
}

// readManifests returns a standalone's Deployment and the objects around it, in the order in which they
// can be made. It does for them what the kustomization would, and marks them as install's.
func readManifests(files fs.FS) (d *appsv1.Deployment, around []Object) {
	for _, file := range []string{"namespace.yaml", "service.yaml", "priority.yaml", "rbac.yaml", "networkpolicy.yaml", "deployment.yaml"} {
		text, _ := fs.ReadFile(files, file) // embedded, and decoded by a test
		for docs := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
			doc, err := docs.Read()
			if errors.Is(err, io.EOF) {
				break
			}
			decoded, _ := runtime.Decode(scheme.Codecs.UniversalDeserializer(), doc)
			object := decoded.(Object)
			markStandalone(object)
			switch object := object.(type) {
			case *corev1.Namespace, *rbacv1.ClusterRole, *schedulingv1.PriorityClass:
			case *rbacv1.ClusterRoleBinding:
				object.Subjects[0].Namespace = clusterdns.StandaloneName
			default:
				object.SetNamespace(clusterdns.StandaloneName)
			}
			if deployment, ok := object.(*appsv1.Deployment); ok {
				d = deployment
			} else {
				around = append(around, object)
			}
		}
	}
	metav1.SetMetaDataLabel(&d.Spec.Template.ObjectMeta, clusterdns.LabelRole, clusterdns.RoleStandalone)
	return d, around
}

func markStandalone(object metav1.Object) {
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{clusterdns.LabelRole: clusterdns.RoleStandalone}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{clusterdns.AnnotationFormat: strconv.Itoa(clusterdns.Format)}))
}

// SupportingObjects returns the objects that a standalone of one kind has beside its Deployment and ConfigMap.
// Both kinds' have the same names. The first two are its namespace and its Service.
func SupportingObjects(kind clusterdns.Mode) (objects []Object) {
	_, around := shipped[kind]()
	for _, object := range around {
		objects = append(objects, object.DeepCopyObject().(Object))
	}
	return objects
}

// preemptingClass is the PriorityClass that v1.15.0-podptr.2 made.
const preemptingClass = "podptr"

// RetiredObjects returns those that only earlier releases made for a standalone. An upgrade leaves them, for the way back.
func RetiredObjects() []Object {
	return []Object{&schedulingv1.PriorityClass{
		TypeMeta: metav1.TypeMeta{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass"}, ObjectMeta: metav1.ObjectMeta{Name: preemptingClass},
	}}
}

// MayBeTheUsers reports whether a standalone can use an object of that kind and name that the user has prepared.
func MayBeTheUsers(object Object) bool {
	return slices.Contains([]string{"Namespace", "ServiceAccount", "PriorityClass", "NetworkPolicy"}, object.GetObjectKind().GroupVersionKind().Kind)
}
