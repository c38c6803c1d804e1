package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// memoryNeeded is the sizing rule of docs/performance.md, in bytes.
func memoryNeeded(pods int64) int64 {
	const (
		base   = 96 << 20
		perPod = 4 << 10
	)
	return base + perPod*pods
}

func (p *plan) checkMemory(container *corev1.Container) error {
	limit, needed := container.Resources.Limits.Memory(), memoryNeeded(p.pods)
	if limit.IsZero() || limit.Value() >= needed {
		return nil
	}
	target := cmp.Or(p.deployment, p.stock)
	mib := (needed + 1<<20 - 1) >> 20
	return fmt.Errorf("with %d pods, CoreDNS with podptr may need %dMi, and its limit is %s; raise it: kubectl -n %s set resources deployment/%s -c %s --limits=memory=%dMi",
		p.pods, mib, limit, target.Namespace, target.Name, container.Name, mib)
}

// A permission is some verbs on a resource, written as in "kubectl auth can-i".
type permission struct {
	verbs, resource string
	everywhere      bool // in all namespaces
}

var (
	toUninstall = []permission{
		{verbs: "get", resource: "services"},
		{verbs: "get list delete", resource: "configmaps"},
		{verbs: "get list patch delete", resource: "deployments.apps"},
		{verbs: "list", resource: "replicasets.apps"},
		{verbs: "list delete", resource: "pods"},
		{verbs: "create", resource: "pods/portforward"},
	}
	toInstall = slices.Concat(toUninstall, []permission{
		{verbs: "create update", resource: "configmaps"},
		{verbs: "create update", resource: "deployments.apps"},
		{verbs: "get create", resource: "pods"},
		{verbs: "list", resource: "pods", everywhere: true},
		{verbs: "list", resource: "horizontalpodautoscalers.autoscaling"},
	})
	toRunPodptr = []permission{
		{verbs: "list watch", resource: "pods", everywhere: true},
		{verbs: "list watch", resource: "services", everywhere: true},
	}
)

// denied lists the permissions that review does not allow.
func (c *Cluster) denied(permissions []permission, review func(*authv1.ResourceAttributes) (bool, error)) ([]string, error) {
	var denied []string
	for _, p := range permissions {
		resource, subresource, _ := strings.Cut(p.resource, "/")
		resource, group, _ := strings.Cut(resource, ".")
		namespace, where := c.Namespace, "in "+c.Namespace
		if p.everywhere {
			namespace, where = metav1.NamespaceAll, "in all namespaces"
		}
		var verbs []string
		for verb := range strings.FieldsSeq(p.verbs) {
			allowed, err := review(&authv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource})
			if err != nil {
				return nil, fmt.Errorf("checking permissions: %w", err)
			}
			if !allowed {
				verbs = append(verbs, verb)
			}
		}
		if len(verbs) > 0 {
			denied = append(denied, fmt.Sprintf("%s %s %s", strings.Join(verbs, ", "), p.resource, where))
		}
	}
	return denied, nil
}

// checkUser makes sure that a command can do all its steps, and undo them, before it does any.
func (c *Cluster) checkUser(ctx context.Context, permissions []permission) error {
	denied, err := c.denied(permissions, func(a *authv1.ResourceAttributes) (bool, error) {
		review, err := c.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authv1.SelfSubjectAccessReview{Spec: authv1.SelfSubjectAccessReviewSpec{ResourceAttributes: a}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
	if len(denied) > 0 {
		return fmt.Errorf("you lack permission to:\n  %s", strings.Join(denied, "\n  "))
	}
	return err
}

func (c *Cluster) checkServiceAccount(ctx context.Context, pod *corev1.PodSpec) error {
	account := cmp.Or(pod.ServiceAccountName, "default")
	denied, err := c.denied(toRunPodptr, func(a *authv1.ResourceAttributes) (bool, error) {
		review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authv1.SubjectAccessReview{Spec: authv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + c.Namespace + ":" + account,
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + c.Namespace, "system:authenticated"},
			ResourceAttributes: a,
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
	switch {
	case apierrors.IsForbidden(err):
		c.logf("Warning: you may not review the permissions of ServiceAccount %s; if it lacks any, podptr will not sync.", account)
		return nil
	case len(denied) > 0:
		return fmt.Errorf("podptr needs ServiceAccount %s/%s to be allowed to %s; add that to its ClusterRole", c.Namespace, account, strings.Join(denied, " and "))
	}
	return err
}

// checkAutoscalers refuses where something scales the stock Deployment.
func (c *Cluster) checkAutoscalers(ctx context.Context, s *state) error {
	for _, d := range s.deployments {
		if replicas(&d) > 0 && scales(&d, s.stock.Name) {
			return fmt.Errorf("the autoscaler %[1]s would scale %[2]s back up; stop it (kubectl -n %[3]s scale deployment/%[1]s --replicas=0), install, then start it with --target=deployment/%[4]s",
				d.Name, s.stock.Name, c.Namespace, name)
		}
	}
	list, err := c.Client.AutoscalingV1().HorizontalPodAutoscalers(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("looking for autoscalers: %w", err)
	}
	for _, hpa := range list.Items {
		if ref := hpa.Spec.ScaleTargetRef; ref.Kind == "Deployment" && ref.Name == s.stock.Name {
			return fmt.Errorf("HorizontalPodAutoscaler %s scales %s, which is to stay at 0; set its scaleTargetRef.name to %s first", hpa.Name, s.stock.Name, name)
		}
	}
	return nil
}

// scales reports whether d is a cluster-proportional-autoscaler for the named Deployment.
func scales(d *appsv1.Deployment, target string) bool {
	for _, c := range d.Spec.Template.Spec.Containers {
		line := strings.ToLower(strings.Join(slices.Concat(c.Command, c.Args), " "))
		words := strings.Fields(strings.ReplaceAll(line, "=", " "))
		if i := slices.Index(words, "--target"); i >= 0 && i+1 < len(words) && slices.Contains(strings.Split(words[i+1], ","), "deployment/"+target) {
			return true
		}
	}
	return false
}

// checkManager refuses where the marks on the stock Deployment show a controller that would restore its replicas.
func checkManager(d *appsv1.Deployment) error {
	const useGit = `commit the output of "install --dry-run" to its repository instead`
	marked := func(key string) bool { return d.Labels[key] != "" || d.Annotations[key] != "" }
	var manager, alternative string
	switch owner := metav1.GetControllerOf(d); {
	case d.Labels["addonmanager.kubernetes.io/mode"] == "Reconcile":
		manager, alternative = "the add-on manager", useStandalone+", or remove the label addonmanager.kubernetes.io/mode if the cluster runs no such manager"
	case slices.ContainsFunc(d.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == "eks" }):
		manager, alternative = "the EKS add-on", useStandalone
	case d.Annotations["meta.helm.sh/release-name"] == "rke2-coredns":
		manager, alternative = "RKE2", `set the image and add podptr in the HelmChartConfig rke2-coredns instead (see "Platforms" in docs/install.md)`
	case marked("objectset.rio.cattle.io/hash"):
		manager, alternative = "k3s or Rancher", useStandalone
	case marked("argocd.argoproj.io/tracking-id") || marked("argocd.argoproj.io/instance"):
		manager, alternative = "Argo CD", useGit
	case marked("kustomize.toolkit.fluxcd.io/name") || marked("helm.toolkit.fluxcd.io/name"):
		manager, alternative = "Flux", useGit
	case marked("meta.helm.sh/release-name"):
		manager, alternative = "Helm", "set the image and add podptr in the values of release "+d.Annotations["meta.helm.sh/release-name"]+" instead"
	case owner != nil:
		manager, alternative = owner.Kind+" "+owner.Name, useStandalone
	default:
		return nil
	}
	return fmt.Errorf("%s manages Deployment %s/%s and would scale it back up; %s", manager, d.Namespace, d.Name, alternative)
}
