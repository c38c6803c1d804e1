package deploy

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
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

	"github.com/podptr/podptr/deploy/standalone"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// An Object is one that can be sent to the API server, or printed.
type Object interface {
	runtime.Object
	metav1.Object
}

// standaloneManifests returns the Deployment of deploy/standalone and the objects around it, in the order in which they
// can be made. It does for them what the kustomization would, and marks them as install's. Callers must copy what they change.
var standaloneManifests = sync.OnceValues(func() (d *appsv1.Deployment, around []Object) {
	for _, file := range []string{"namespace.yaml", "service.yaml", "priority.yaml", "rbac.yaml", "networkpolicy.yaml", "deployment.yaml"} {
		text, _ := standalone.Files.ReadFile(file) // embedded, and decoded by a test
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
})

func markStandalone(object metav1.Object) {
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{clusterdns.LabelRole: clusterdns.RoleStandalone}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{clusterdns.AnnotationFormat: strconv.Itoa(clusterdns.Format)}))
}

// StandaloneOptions are what a new standalone takes from the user and the cluster.
type StandaloneOptions struct {
	Image  string // empty to keep the installed one
	Domain string // empty if unknown
	// Upstream is nil if cluster DNS is unknown. An installed standalone then keeps its own.
	Upstream *Upstream
}

// StandaloneTarget returns the standalone as it should be, given its present state s.
// An existing Deployment keeps all but its image, since the operator may have tuned it.
func StandaloneTarget(s *clusterdns.Objects, o StandaloneOptions) (*Target, error) {
	d, _ := standaloneManifests()
	d = d.DeepCopy()
	switch {
	case s.Deployment != nil:
		replicas := cmp.Or(clusterdns.Replicas(s.Deployment), *d.Spec.Replicas)
		priority := d.Spec.Template.Spec.PriorityClassName
		d = s.Deployment.DeepCopy()
		d.Spec.Replicas = &replicas
		if pod := &d.Spec.Template.Spec; pod.PriorityClassName == preemptingClass {
			pod.PriorityClassName = priority
		}
	case o.Image == "":
		return nil, errNoImage(d.Name)
	}
	config, err := clusterdns.FindConfig(&d.Spec.Template.Spec)
	if err != nil {
		return nil, fmt.Errorf("cannot find the Corefile of Deployment %s/%s: %w", d.Namespace, d.Name, err)
	}
	var present *corefile.File
	cm := s.ConfigMap.DeepCopy()
	if cm == nil {
		cm = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: config.ConfigMap, Labels: maps.Clone(d.Spec.Selector.MatchLabels)}, Data: map[string]string{}}
		markStandalone(cm)
	} else if present, err = config.Parse(cm, standalonePort); err != nil {
		return nil, err
	}
	f := present // an edited one stays
	if present == nil || isUnedited(cm, present) {
		if f, err = standaloneCorefile(present, o); err != nil {
			return nil, err
		}
		cm.Data[config.Key] = f.String()
		metav1.SetMetaDataAnnotation(&cm.ObjectMeta, clusterdns.AnnotationCopy, uneditedHash(f))
	}
	t := newTarget(cm, d, f, config)
	t.Container().Image = cmp.Or(o.Image, t.Container().Image)
	return t, nil
}

// SupportingObjects returns the objects that a standalone has beside its Deployment and ConfigMap. The first two are its namespace and its Service.
func SupportingObjects() (objects []Object) {
	_, around := standaloneManifests()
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
