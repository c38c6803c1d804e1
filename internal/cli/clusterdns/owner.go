package clusterdns

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An Owner is what keeps a server's objects as it wants them, and so where a change must be made to last.
type Owner struct {
	Kind OwnerKind
	Name string // empty for Manifests
	// Release is the name of the Helm release, if Kind is Helm.
	Release string
	// FromInstall says that the objects are those of the install command: Kind is Install, or is GitOps for the manifests of its --dry-run.
	FromInstall bool
}

// An OwnerKind says how the user changes a server.
type OwnerKind int

// The kinds of owner.
const (
	Manifests OwnerKind = iota // by kubectl
	Install                    // by podptr's own commands
	Helm                       // through values
	GitOps                     // by a commit
	Platform                   // not safely, or only through files that the Corefile imports
)

// OwnerOf recognises Helm, GitOps and platforms by the marks that they leave on an object.
func OwnerOf(object metav1.Object) Owner {
	marked := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return object.GetLabels()[key] != "" || object.GetAnnotations()[key] != "" })
	}
	writtenBy := func(manager string) bool {
		return slices.ContainsFunc(object.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool { return f.Manager == manager })
	}
	switch release, owner := object.GetAnnotations()["meta.helm.sh/release-name"], metav1.GetControllerOf(object); {
	case object.GetLabels()["addonmanager.kubernetes.io/mode"] == "Reconcile":
		return Owner{Name: "the add-on manager", Kind: Platform}
	case writtenBy("eks"):
		return Owner{Name: "the EKS add-on", Kind: Platform}
	case release == "rke2-coredns":
		return Owner{Name: "RKE2", Kind: Platform}
	case marked("objectset.rio.cattle.io/hash"):
		return Owner{Name: "k3s or Rancher", Kind: Platform}
	case marked("k0s.k0sproject.io/stack"):
		return Owner{Name: "k0s", Kind: Platform}
	case writtenBy("talos"):
		return Owner{Name: "Talos", Kind: Platform}
	case marked("addon.kops.k8s.io/name"):
		return Owner{Name: "kOps", Kind: Platform}
	case marked("resources.gardener.cloud/managed-by", "resources.gardener.cloud/origin"):
		return Owner{Name: "Gardener", Kind: Platform}
	case marked("doks.digitalocean.com/managed", "c3.doks.digitalocean.com/component"):
		return Owner{Name: "DigitalOcean", Kind: Platform}
	case marked("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance") || writtenBy("argocd-controller"):
		return Owner{Name: "Argo CD", Kind: GitOps}
	case marked("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"):
		return Owner{Name: "Flux", Kind: GitOps}
	case release != "":
		return Owner{Name: "the Helm release " + release, Kind: Helm, Release: release}
	case owner != nil:
		return Owner{Name: owner.Kind + " " + owner.Name, Kind: Platform}
	}
	return Owner{}
}
