package jointest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// kinds are those that a run makes.
var kinds = []schema.GroupVersionKind{
	corev1.SchemeGroupVersion.WithKind("Namespace"),
	corev1.SchemeGroupVersion.WithKind("Pod"),
	corev1.SchemeGroupVersion.WithKind("Service"),
	corev1.SchemeGroupVersion.WithKind("Secret"),
	coordinationv1.SchemeGroupVersion.WithKind("Lease"),
}

// A fakeCluster is client-go's fake, with what it lacks of an API server and its controllers. It has no kubelet.
type fakeCluster struct {
	*fake.Clientset
	denied string // a resource that the user may not use
}

func newFakeCluster(objects ...runtime.Object) *fakeCluster {
	c := &fakeCluster{Clientset: fake.NewClientset(objects...)}
	c.PrependReactor("create", "selfsubjectaccessreviews", func(a k8stesting.Action) (bool, runtime.Object, error) {
		review := a.(k8stesting.CreateAction).GetObject().(*authv1.SelfSubjectAccessReview)
		review.Status.Allowed = review.Spec.ResourceAttributes.Resource != c.denied
		return true, review, nil
	})
	c.PrependReactor("get", "serviceaccounts", func(k8stesting.Action) (bool, runtime.Object, error) {
		return true, &corev1.ServiceAccount{}, nil
	})
	c.PrependReactor("delete-collection", "pods", func(a k8stesting.Action) (bool, runtime.Object, error) {
		selector := a.(k8stesting.DeleteCollectionAction).GetListRestrictions().Labels
		return true, nil, c.each(a.GetNamespace(), func(resource schema.GroupVersionResource, o metav1.Object) error {
			if resource != a.GetResource() || !selector.Matches(labels.Set(o.GetLabels())) {
				return nil
			}
			return c.Tracker().Delete(resource, o.GetNamespace(), o.GetName())
		})
	})
	c.PrependReactor("delete", "namespaces", func(a k8stesting.Action) (bool, runtime.Object, error) {
		err := c.each(a.(k8stesting.DeleteAction).GetName(), func(resource schema.GroupVersionResource, o metav1.Object) error {
			return c.Tracker().Delete(resource, o.GetNamespace(), o.GetName())
		})
		return err != nil, nil, err
	})
	return c
}

// each visits the objects in a namespace, or all objects if that is empty.
func (c *fakeCluster) each(namespace string, visit func(schema.GroupVersionResource, metav1.Object) error) error {
	for _, kind := range kinds {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		list, err := c.Tracker().List(resource, kind, namespace)
		if err != nil {
			return err
		}
		if err := meta.EachListItem(list, func(o runtime.Object) error { return visit(resource, o.(metav1.Object)) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *fakeCluster) contents(t *testing.T) (names []string) {
	must(t, c.each("", func(resource schema.GroupVersionResource, o metav1.Object) error {
		names = append(names, fmt.Sprintf("%s %s/%s", resource.Resource, o.GetNamespace(), o.GetName()))
		return nil
	}))
	slices.Sort(names)
	return names
}

func (c *fakeCluster) wantContents(t *testing.T, want []string) {
	t.Helper()
	if diff := cmp.Diff(want, c.contents(t)); diff != "" {
		t.Errorf("the cluster's objects (-want +got):\n%s", diff)
	}
}

func noPortForward(context.Context, *corev1.Pod, int) (net.Conn, error) {
	return nil, errors.New("no port-forward")
}

// newJoinTest returns a run in namespace, or in one of its own, and the progress that it prints.
func (c *fakeCluster) newJoinTest(namespace string) (*joinTest, *bytes.Buffer) {
	progress := new(bytes.Buffer)
	return &joinTest{
		options:   options{image: defaultImage, nodes: 3},
		cluster:   kube.Cluster{Client: c, Dial: noPortForward, Namespace: namespace, NamespaceGiven: namespace != ""},
		progress:  progress,
		route:     remedy.UnknownRoute(kube.CommandLine{}),
		report:    newReport(),
		workspace: newWorkspace(c, namespace),
	}, progress
}

// dnsObjects are cluster DNS, with stanza in its Corefile.
func dnsObjects(domain, stanza string) []runtime.Object {
	meta := metav1.ObjectMeta{Namespace: "kube-system", Name: "kube-dns", Labels: map[string]string{"k8s-app": "kube-dns"}}
	config := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: meta.Name}}}
	return []runtime.Object{
		&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: meta.Labels, Ports: []corev1.ServicePort{{Port: 53}}}},
		&corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"Corefile": ".:53 {\n" + stanza + "\nkubernetes " + domain + " in-addr.arpa\n}\n"}},
		&corev1.Pod{
			ObjectMeta: meta,
			Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Args: []string{"-conf", "/etc/Corefile"}, VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc"}}}},
				Volumes:    []corev1.Volume{{Name: "config", VolumeSource: config}},
			},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error that says %q", err, part)
		}
	}
}
