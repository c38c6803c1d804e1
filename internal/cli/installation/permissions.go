package installation

import (
	"slices"

	"github.com/podptr/podptr/internal/cli/access"
)

// Needs are the permissions that a command needs to take all its steps, and to undo them.
// Users have roles with just these, so a release must make do with them.
type Needs struct{ replacement, standalone []access.Permission }

// What each command needs.
var (
	ToUninstall = Needs{toRemove, slices.Concat(toRemove, toLockStandalone, toCountPods, toSurround("get delete"))}
	ToConfigure = Needs{toDeploy, slices.Concat(toDeploy, toLockStandalone)}
	ToInstall   = Needs{replacement: slices.Concat(toDeploy, toCountPods, []access.Permission{{Verbs: "list", Resource: "horizontalpodautoscalers.autoscaling"}})}

	ToInstallStandalone = slices.Concat(ToConfigure.standalone, toCountPods, toSurround("get create delete"))
)

var (
	toRemove = []access.Permission{
		{Verbs: "get", Resource: "services"},
		{Verbs: "get list delete", Resource: "configmaps"},
		{Verbs: "get list patch delete", Resource: "deployments.apps"},
		{Verbs: "list", Resource: "replicasets.apps"},
		{Verbs: "list delete", Resource: "pods"},
		{Verbs: "create", Resource: "pods/portforward"},
	}
	toDeploy = slices.Concat(toRemove, []access.Permission{
		{Verbs: "create update", Resource: "configmaps"},
		{Verbs: "create update", Resource: "deployments.apps"},
		{Verbs: "get create", Resource: "pods"},
	})
	toCountPods      = []access.Permission{{Verbs: "list", Resource: "pods", Everywhere: true}}
	toLockStandalone = []access.Permission{{Verbs: "list patch", Resource: "services"}}
)

// toSurround leaves out the priority, which a standalone can do without.
func toSurround(verbs string) []access.Permission {
	return []access.Permission{
		{Verbs: verbs, Resource: "namespaces", Everywhere: true},
		{Verbs: verbs, Resource: "clusterroles.rbac.authorization.k8s.io", Everywhere: true},
		{Verbs: verbs, Resource: "clusterrolebindings.rbac.authorization.k8s.io", Everywhere: true},
		{Verbs: verbs, Resource: "serviceaccounts"},
		{Verbs: verbs, Resource: "services"},
		{Verbs: verbs, Resource: "poddisruptionbudgets.policy"},
	}
}
