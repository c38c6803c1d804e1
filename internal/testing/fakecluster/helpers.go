package fakecluster

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// namespaceOf tells the standalone's objects from the rest by their name.
func namespaceOf(name string) string {
	if name == "podptr" {
		return name
	}
	return namespace
}

// Deployment returns one that must exist.
func (w *World) Deployment(name string) *appsv1.Deployment {
	return withoutVersion(must(w.API.AppsV1().Deployments(namespaceOf(name)).Get(w.T.Context(), name, metav1.GetOptions{})))
}

// ConfigMap returns one that must exist.
func (w *World) ConfigMap(name string) *corev1.ConfigMap {
	return withoutVersion(must(w.API.CoreV1().ConfigMaps(namespaceOf(name)).Get(w.T.Context(), name, metav1.GetOptions{})))
}

// EditDeployment changes one, as an operator would.
func (w *World) EditDeployment(name string, edit func(*appsv1.Deployment)) {
	d := w.Deployment(name)
	edit(d)
	must(w.API.AppsV1().Deployments(d.Namespace).Update(w.T.Context(), d, metav1.UpdateOptions{}))
	w.reconcile()
}

// EditCorefile replaces the first occurrence of old in a ConfigMap's Corefile.
func (w *World) EditCorefile(name, old, replacement string) {
	cm := w.ConfigMap(name)
	cm.Data["Corefile"] = strings.Replace(cm.Data["Corefile"], old, replacement, 1)
	must(w.API.CoreV1().ConfigMaps(cm.Namespace).Update(w.T.Context(), cm, metav1.UpdateOptions{}))
}

// Add creates the objects of manifests.
func (w *World) Add(manifests string) {
	for _, object := range decode(manifests) {
		must(0, w.API.Tracker().Add(w.versions.stamp(object)))
	}
	w.reconcile()
}

// Apply creates the objects of manifests, or puts them in place of those that exist. A Service stays as it is.
func (w *World) Apply(manifests string) {
	for _, object := range decode(manifests) {
		resource, _ := meta.UnsafeGuessKindToResource(untyped(object).GroupVersionKind())
		if m := object.(metav1.Object); resource.Resource != "services" {
			_ = w.API.Tracker().Delete(resource, m.GetNamespace(), m.GetName()) // it may not exist
			must(0, w.API.Tracker().Add(w.versions.stamp(object)))
		}
	}
	w.reconcile()
}

// SetImage changes a Deployment's image, and so how its pods behave.
func (w *World) SetImage(deployment, image string) {
	w.EditDeployment(deployment, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
}

// Scale sets a Deployment's replicas.
func (w *World) Scale(deployment string, n int32) {
	w.EditDeployment(deployment, func(d *appsv1.Deployment) { d.Spec.Replicas = &n })
}

// Delete removes objects, each written as "deployments/NAME", "configmaps/NAME" or "services/NAME".
func (w *World) Delete(objects ...string) {
	for _, object := range objects {
		kind, name, _ := strings.Cut(object, "/")
		group := corev1.SchemeGroupVersion
		if kind == "deployments" {
			group = appsv1.SchemeGroupVersion
		}
		must(0, w.API.Tracker().Delete(group.WithResource(kind), namespaceOf(name), name))
	}
	w.reconcile()
}

// LikeAKS puts stock under the add-on manager, and has it import server blocks from the ConfigMap coredns-custom.
func (w *World) LikeAKS() {
	w.EditCorefile("coredns", ".:53", "import custom/*.server\n.:53")
	w.EditDeployment("coredns", func(d *appsv1.Deployment) {
		d.Labels["addonmanager.kubernetes.io/mode"] = "Reconcile"
		pod, custom := &d.Spec.Template.Spec, corev1.LocalObjectReference{Name: "coredns-custom"}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "custom", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: custom, Optional: new(true)}}})
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "custom", MountPath: "/etc/coredns/custom"})
	})
}

// SetCustom makes text the only file of coredns-custom.
func (w *World) SetCustom(key, text string) {
	api := w.API.CoreV1().ConfigMaps(namespace)
	_ = api.Delete(w.T.Context(), "coredns-custom", metav1.DeleteOptions{}) // there may be none
	must(api.Create(w.T.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "coredns-custom"}, Data: map[string]string{key: text}}, metav1.CreateOptions{}))
}

// AddPod adds a running pod in the namespace db, with addresses and any nameservers of its own.
func (w *World) AddPod(name string, addrs []string, nameservers ...string) {
	pod := fixture.Pod("db", name, addrs...)
	pod.Spec.Containers = []corev1.Container{{}}
	if len(nameservers) > 0 {
		pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: nameservers}
	}
	must(w.API.CoreV1().Pods(pod.Namespace).Create(w.T.Context(), pod, metav1.CreateOptions{}))
}

// AddEtcd adds an etcd Service with one running member, which asks cluster DNS unless changes say otherwise.
func (w *World) AddEtcd(namespace, name string, changes ...func(*corev1.Pod)) {
	pod := fixture.With(fixture.Member(namespace, name, name+"-member", "10.244.1.9"), changes...)
	pod.Spec.Containers = []corev1.Container{{Name: "etcd"}}
	must(0, errors.Join(w.API.Tracker().Add(pod), w.API.Tracker().Add(fixture.With(fixture.Headless(namespace, name), fixture.ForEtcd))))
}

// GiveAddress gives a Service that came from manifests its cluster IP, as the API server would.
func (w *World) GiveAddress(name string) {
	api := w.API.CoreV1().Services(namespaceOf(name))
	svc := must(api.Get(w.T.Context(), name, metav1.GetOptions{}))
	svc.Spec.ClusterIP = StandaloneIP
	must(api.Update(w.T.Context(), svc, metav1.UpdateOptions{}))
}

// Again forgets what earlier commands have printed.
func (w *World) Again() *dnscmd.Env {
	w.Output.Reset()
	return w.Env
}

// KeepPending leaves the named pods, and only those, without a node. A Deployment's pods are called DEPLOYMENT-0 and so on.
func (w *World) KeepPending(pods ...string) {
	w.unschedulable = pods
	w.reconcile()
}

// Serving returns how many pods serve DNS.
func (w *World) Serving() int { return w.History[len(w.History)-1] }

// Context returns one that times out as a command's does.
func (w *World) Context() context.Context {
	ctx, cancel := context.WithTimeout(w.T.Context(), Timeout)
	w.T.Cleanup(cancel)
	return ctx
}

// OK fails the test at an error.
func (w *World) OK(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatalf("%v\nafter:\n%s", err, &w.Output)
	}
}

// WantError fails the test unless err has the text want.
func (w *World) WantError(err error, want string) {
	w.T.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		w.T.Fatalf("got error %v, want %q", err, want)
	}
}
