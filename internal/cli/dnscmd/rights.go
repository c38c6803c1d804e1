package dnscmd

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/access"
)

// This file has the rights that each command needs to take all its steps, and to roll them back.
// Users have roles with just these, so a new one needs an upgrade step. docs/commands.md lists them.

const clusterRoles = "clusterroles.rbac.authorization.k8s.io"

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
	toListPods       = []access.Permission{{Verbs: "list", Resource: "pods", Everywhere: true}}
	toLockStandalone = []access.Permission{{Verbs: "list patch", Resource: "services"}}

	// Kubernetes lets a user grant only what they have, unless they may escalate and bind.
	toGrant = []access.Permission{
		{Verbs: "list watch", Resource: "pods", Everywhere: true},
		{Verbs: "list watch", Resource: "services", Everywhere: true},
	}
	toGrantForForwarding = []access.Permission{
		{Verbs: "list watch", Resource: "namespaces", Everywhere: true},
		{Verbs: "list watch", Resource: "endpointslices.discovery.k8s.io", Everywhere: true},
	}
	toEscalate = []access.Permission{{Verbs: "escalate bind", Resource: clusterRoles, Everywhere: true}}
)

// toSupport leaves out the priority, which a standalone can do without.
func toSupport(verbs string) []access.Permission {
	return []access.Permission{
		{Verbs: verbs, Resource: clusterRoles, Everywhere: true},
		{Verbs: verbs, Resource: "clusterrolebindings.rbac.authorization.k8s.io", Everywhere: true},
		{Verbs: verbs, Resource: "serviceaccounts"},
		{Verbs: verbs, Resource: "services"},
		{Verbs: verbs, Resource: "poddisruptionbudgets.policy"},
		{Verbs: verbs, Resource: "networkpolicies.networking.k8s.io"},
	}
}

// MayInstall returns an error that lists the rights that the user lacks to replace cluster DNS.
func (c *Env) MayInstall(ctx context.Context, snapshot *clusterdns.Snapshot) error {
	return c.check(ctx, snapshot.ClusterDNS.Value(), toDeploy, toListPods, []access.Permission{{Verbs: "list", Resource: "horizontalpodautoscalers.autoscaling"}})
}

// MayInstallStandalone is like MayInstall, for a standalone of one kind. It needs no right to read cluster DNS if the user has given the domain.
func (c *Env) MayInstallStandalone(ctx context.Context, snapshot *clusterdns.Snapshot, kind clusterdns.Mode, hasDomain bool) error {
	rights := slices.Concat(toDeploy, toLockStandalone, toListPods, toSupport("get create delete"), []access.Permission{
		{Verbs: "get create", Resource: "namespaces", Everywhere: true},
		{Verbs: "list", Resource: "services", Everywhere: true},
	})
	if !hasDomain && !snapshot.Standalone.Present() {
		rights = append(rights, access.Permission{Verbs: "get", Resource: "configmaps", Namespace: c.namespaceOf(snapshot.ClusterDNS.Value())})
	}
	_, err := kube.Read(ctx, "read ClusterRoleBinding "+clusterdns.StandaloneName, func() (*rbacv1.ClusterRoleBinding, error) {
		return c.Client.RbacV1().ClusterRoleBindings().Get(ctx, clusterdns.StandaloneName, metav1.GetOptions{})
	})
	s, exists := snapshot.Standalone.Get()
	widensRole := exists && s.Mode == clusterdns.DirectOnly && kind == clusterdns.ForwardingCapable
	if widensRole {
		rights = append(rights, access.Permission{Verbs: "update", Resource: clusterRoles, Everywhere: true})
	}
	if mayBeUnbound := apierrors.IsNotFound(err) || apierrors.IsForbidden(err); mayBeUnbound || widensRole && err == nil {
		var lacking []string
		if lacking, err = access.UserLacks(ctx, c.Client, "", toEscalate); len(lacking) > 0 {
			rights = append(rights, toGrant...)
		}
		if len(lacking) > 0 && kind == clusterdns.ForwardingCapable {
			rights = append(rights, toGrantForForwarding...)
		}
	}
	if err != nil {
		return err
	}
	return access.CheckUser(ctx, c.Client, clusterdns.StandaloneName, rights)
}

// MayConfigure is like MayInstall, for the options of s, which is nil if it could not be read.
func (c *Env) MayConfigure(ctx context.Context, s *clusterdns.Server) error {
	switch {
	case !c.meansStandalone(s):
		return c.check(ctx, s, toDeploy)
	case s != nil && !s.Owner.FromInstall: // it is left to whatever has made it
		return nil
	}
	return c.check(ctx, s, toDeploy, toLockStandalone)
}

// meansStandalone goes by -n if s is nil.
func (c *Env) meansStandalone(s *clusterdns.Server) bool {
	return s.IsStandalone() || s == nil && c.Selection.Namespace == clusterdns.StandaloneName
}

// MayUninstall is like MayConfigure.
func (c *Env) MayUninstall(ctx context.Context, s *clusterdns.Server) error {
	switch {
	case !c.meansStandalone(s):
		return c.check(ctx, s, toRemove)
	case s != nil && !s.Owner.FromInstall:
		return nil
	}
	var toFindUsers []access.Permission
	for _, resource := range clusterdns.WorkloadResources {
		if !c.Force {
			toFindUsers = append(toFindUsers, access.Permission{Verbs: "list", Resource: resource, Everywhere: true})
		}
	}
	return c.check(ctx, s, toRemove, toLockStandalone, toListPods, toSupport("get delete"), toFindUsers)
}

func (c *Env) check(ctx context.Context, s *clusterdns.Server, rights ...[]access.Permission) error {
	return access.CheckUser(ctx, c.Client, c.namespaceOf(s), slices.Concat(rights...))
}

// namespaceOf guesses if s is nil, since a user who may not even find the Service is better served by the whole list.
func (c *Env) namespaceOf(s *clusterdns.Server) string {
	if s != nil {
		return s.Service.Namespace
	}
	return cmp.Or(c.Selection.Namespace, metav1.NamespaceSystem)
}
