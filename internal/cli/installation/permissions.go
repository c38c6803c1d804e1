package installation

import (
	"slices"

	"github.com/podptr/podptr/internal/cli/access"
)

// What the commands need to take all their steps, and to undo them. Users have roles with just
// these, so a release must make do with them.
var (
	ToUninstall = []access.Permission{
		{Verbs: "get", Resource: "services"},
		{Verbs: "get list delete", Resource: "configmaps"},
		{Verbs: "get list patch delete", Resource: "deployments.apps"},
		{Verbs: "list", Resource: "replicasets.apps"},
		{Verbs: "list delete", Resource: "pods"},
		{Verbs: "create", Resource: "pods/portforward"},
	}
	ToConfigure = slices.Concat(ToUninstall, []access.Permission{
		{Verbs: "create update", Resource: "configmaps"},
		{Verbs: "create update", Resource: "deployments.apps"},
		{Verbs: "get create", Resource: "pods"},
	})
	ToInstall = slices.Concat(ToConfigure, []access.Permission{
		{Verbs: "list", Resource: "pods", Everywhere: true},
		{Verbs: "list", Resource: "horizontalpodautoscalers.autoscaling"},
	})
)
