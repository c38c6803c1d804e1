package installation

import (
	"github.com/podptr/podptr/internal/cli/access"
)

// ToUninstall is what removing an installation takes.
var ToUninstall = []access.Permission{
	{Verbs: "get", Resource: "services"},
	{Verbs: "get list delete", Resource: "configmaps"},
	{Verbs: "get list patch delete", Resource: "deployments.apps"},
	{Verbs: "list", Resource: "replicasets.apps"},
	{Verbs: "list delete", Resource: "pods"},
	{Verbs: "create", Resource: "pods/portforward"},
}
