package clusterdns

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Manager is what keeps an object as it wants it, and would revert a change. The zero Manager is none.
type Manager struct {
	Name string
	Kind ManagerKind
}

// ManagerKind says how the user can change what a manager applies.
type ManagerKind int

// The kinds of manager.
const (
	Unmanaged ManagerKind = iota
	Platform              // not at all, or only through files that the Corefile imports
	EKSAddOn              // through a setting that is the whole Corefile
	GitOps                // by a commit
	Helm                  // through values
)

// ManagerOf recognises a manager by the marks that it leaves on an object.
func ManagerOf(object metav1.Object) Manager {
	marked := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return object.GetLabels()[key] != "" || object.GetAnnotations()[key] != "" })
	}
	writtenBy := func(manager string) bool {
		return slices.ContainsFunc(object.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool { return f.Manager == manager })
	}
	switch release, owner := object.GetAnnotations()["meta.helm.sh/release-name"], metav1.GetControllerOf(object); {
	case object.GetLabels()["addonmanager.kubernetes.io/mode"] == "Reconcile":
		return Manager{"the add-on manager", Platform}
	case writtenBy("eks"):
		return Manager{"the EKS add-on", EKSAddOn}
	case release == "rke2-coredns":
		return Manager{"RKE2's HelmChartConfig rke2-coredns", Helm}
	case marked("objectset.rio.cattle.io/hash"):
		return Manager{"k3s or Rancher", Platform}
	case marked("k0s.k0sproject.io/stack"):
		return Manager{"k0s", Platform}
	case writtenBy("talos"):
		return Manager{"Talos", Platform}
	case marked("addon.kops.k8s.io/name"):
		return Manager{"kOps", Platform}
	case marked("resources.gardener.cloud/managed-by", "resources.gardener.cloud/origin"):
		return Manager{"Gardener", Platform}
	case marked("doks.digitalocean.com/managed", "c3.doks.digitalocean.com/component"):
		return Manager{"DigitalOcean", Platform}
	case marked("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance") || writtenBy("argocd-controller"):
		return Manager{"Argo CD", GitOps}
	case marked("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"):
		return Manager{"Flux", GitOps}
	case release != "":
		return Manager{"the Helm release " + release, Helm}
	case owner != nil:
		return Manager{owner.Kind + " " + owner.Name, Platform}
	}
	return Manager{}
}
