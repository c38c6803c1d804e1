package clusterdns

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Manager is what keeps an object as it wants it, and would revert a change. The zero Manager is none.
type Manager struct {
	Name string
	Kind ManagerKind
	// Release is the name of the Helm release, if Kind is Helm.
	Release string
}

// ManagerKind says how the user can change what a manager applies.
type ManagerKind int

// The kinds of manager.
const (
	Unmanaged ManagerKind = iota
	Platform              // not safely, or only through files that the Corefile imports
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
		return Manager{Name: "the add-on manager", Kind: Platform}
	case writtenBy("eks"):
		return Manager{Name: "the EKS add-on", Kind: Platform}
	case release == "rke2-coredns":
		return Manager{Name: "RKE2", Kind: Platform}
	case marked("objectset.rio.cattle.io/hash"):
		return Manager{Name: "k3s or Rancher", Kind: Platform}
	case marked("k0s.k0sproject.io/stack"):
		return Manager{Name: "k0s", Kind: Platform}
	case writtenBy("talos"):
		return Manager{Name: "Talos", Kind: Platform}
	case marked("addon.kops.k8s.io/name"):
		return Manager{Name: "kOps", Kind: Platform}
	case marked("resources.gardener.cloud/managed-by", "resources.gardener.cloud/origin"):
		return Manager{Name: "Gardener", Kind: Platform}
	case marked("doks.digitalocean.com/managed", "c3.doks.digitalocean.com/component"):
		return Manager{Name: "DigitalOcean", Kind: Platform}
	case marked("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance") || writtenBy("argocd-controller"):
		return Manager{Name: "Argo CD", Kind: GitOps}
	case marked("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"):
		return Manager{Name: "Flux", Kind: GitOps}
	case release != "":
		return Manager{Name: "the Helm release " + release, Kind: Helm, Release: release}
	case owner != nil:
		return Manager{Name: owner.Kind + " " + owner.Name, Kind: Platform}
	}
	return Manager{}
}
