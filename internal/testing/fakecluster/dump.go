package fakecluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// LockLabel is on a Deployment while a command runs, and after one was killed.
const LockLabel = "podptr.github.io/lock"

// Dump returns all objects of the kinds that the commands write, without any lock, and without the namespace that install makes, which always stays.
func (w *World) Dump() string { return string(must(json.MarshalIndent(w.objects(), "", " "))) }

// Names returns the objects of Dump, other than pods, each as "TYPE NAMESPACE/NAME".
func (w *World) Names() sets.Set[string] {
	names := sets.New[string]()
	for _, object := range w.objects() {
		if _, isPod := object.(*corev1.Pod); !isPod {
			names.Insert(fmt.Sprintf("%T %s/%s", object, object.GetNamespace(), object.GetName()))
		}
	}
	return names
}

// objects are those of Dump.
func (w *World) objects() (objects []metav1.Object) {
	for _, item := range w.stored() {
		object := withoutVersion(item.(metav1.Object))
		delete(object.GetLabels(), LockLabel)
		_, isNamespace := item.(*corev1.Namespace)
		if _, isReplicaSet := item.(*appsv1.ReplicaSet); !isReplicaSet && (!isNamespace || !clusterdns.MadeByInstall(object)) {
			objects = append(objects, object)
		}
	}
	return objects
}

// stored returns a copy of each object of the kinds that the commands write or wait for.
func (w *World) stored() (objects []runtime.Object) {
	ctx, all, core, rbac := context.Background(), metav1.ListOptions{}, w.API.CoreV1(), w.API.RbacV1()
	for _, list := range []runtime.Object{
		must(w.API.AppsV1().Deployments("").List(ctx, all)), must(w.API.AppsV1().ReplicaSets("").List(ctx, all)),
		must(core.ConfigMaps("").List(ctx, all)), must(core.Pods("").List(ctx, all)),
		must(core.Services("").List(ctx, all)), must(core.Namespaces().List(ctx, all)), must(core.ServiceAccounts("").List(ctx, all)),
		must(rbac.ClusterRoles().List(ctx, all)), must(rbac.ClusterRoleBindings().List(ctx, all)),
		must(w.API.PolicyV1().PodDisruptionBudgets("").List(ctx, all)), must(w.API.SchedulingV1().PriorityClasses().List(ctx, all)),
		must(w.API.NetworkingV1().NetworkPolicies("").List(ctx, all)), must(w.API.NetworkingV1().ServiceCIDRs().List(ctx, all)),
		must(w.API.AdmissionregistrationV1().MutatingAdmissionPolicies().List(ctx, all)),
	} {
		objects = append(objects, must(meta.ExtractList(list))...)
	}
	return objects
}

// WantDump fails the test unless the cluster is as want, and has never been without DNS since it first had it.
func (w *World) WantDump(want string) {
	w.T.Helper()
	if got := w.Dump(); got != want {
		w.T.Fatalf("the cluster differs (-want +got):\n%s\nafter:\n%s", cmp.Diff(want, got), &w.Output)
	}
	if first := slices.IndexFunc(w.History, func(n int) bool { return n > 0 }); first >= 0 && slices.Contains(w.History[first:], 0) {
		w.T.Fatalf("cluster DNS was down at some point of:\n%s", &w.Output)
	}
}

// EditWarnings returns the names of the admission policies and their bindings, which a dump leaves out since DNS does not depend on them.
func (w *World) EditWarnings() (names []string) {
	api := w.API.AdmissionregistrationV1()
	for _, policy := range must(api.ValidatingAdmissionPolicies().List(w.T.Context(), metav1.ListOptions{})).Items {
		names = append(names, "policy "+policy.Name)
	}
	for _, binding := range must(api.ValidatingAdmissionPolicyBindings().List(w.T.Context(), metav1.ListOptions{})).Items {
		names = append(names, "binding "+binding.Name)
	}
	return names
}
