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

	"github.com/podptr/podptr/internal/cli/access"
	"github.com/podptr/podptr/internal/cli/installation"
)

// memoryNeeded is the sizing rule of docs/performance.md, in bytes.
func memoryNeeded(pods int64) int64 {
	const (
		base   = 96 << 20
		perPod = 4 << 10
	)
	return base + perPod*pods
}

func checkMemory(p *installation.Plan, container *corev1.Container) error {
	limit, needed := container.Resources.Limits.Memory(), memoryNeeded(p.Pods)
	if limit.IsZero() || limit.Value() >= needed {
		return nil
	}
	target := cmp.Or(p.Deployment, p.Stock)
	mib := (needed + 1<<20 - 1) >> 20
	return fmt.Errorf("with %d pods, CoreDNS with podptr may need %dMi, and its limit is %s; raise it: kubectl -n %s set resources deployment/%s -c %s --limits=memory=%dMi",
		p.Pods, mib, limit, target.Namespace, target.Name, container.Name, mib)
}

var (
	toInstall = slices.Concat(installation.ToUninstall, []access.Permission{
		{Verbs: "create update", Resource: "configmaps"},
		{Verbs: "create update", Resource: "deployments.apps"},
		{Verbs: "get create", Resource: "pods"},
		{Verbs: "list", Resource: "pods", Everywhere: true},
		{Verbs: "list", Resource: "horizontalpodautoscalers.autoscaling"},
	})
	toRunPodptr = []access.Permission{
		{Verbs: "list watch", Resource: "pods", Everywhere: true},
		{Verbs: "list watch", Resource: "services", Everywhere: true},
	}
)

func checkServiceAccount(ctx context.Context, c *installation.Cluster, pod *corev1.PodSpec) error {
	account := cmp.Or(pod.ServiceAccountName, "default")
	denied, err := access.Denied(c.Namespace, toRunPodptr, func(a *authv1.ResourceAttributes) (bool, error) {
		review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authv1.SubjectAccessReview{Spec: authv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + c.Namespace + ":" + account,
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + c.Namespace, "system:authenticated"},
			ResourceAttributes: a,
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
	switch {
	case apierrors.IsForbidden(err):
		c.Logf("Warning: you may not review the permissions of ServiceAccount %s; if it lacks any, podptr will not sync.", account)
		return nil
	case len(denied) > 0:
		return fmt.Errorf("podptr needs ServiceAccount %s/%s to be allowed to %s; add that to its ClusterRole", c.Namespace, account, strings.Join(denied, " and "))
	}
	return err
}

// checkAutoscalers refuses where something scales the stock Deployment.
func checkAutoscalers(ctx context.Context, c *installation.Cluster, s *installation.State) error {
	for _, d := range s.Deployments {
		if installation.Replicas(&d) > 0 && scales(&d, s.Stock.Name) {
			return fmt.Errorf("the autoscaler %[1]s would scale %[2]s back up; stop it (kubectl -n %[3]s scale deployment/%[1]s --replicas=0), install, then start it with --target=deployment/%[4]s",
				d.Name, s.Stock.Name, c.Namespace, installation.Name)
		}
	}
	list, err := c.Client.AutoscalingV1().HorizontalPodAutoscalers(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("looking for autoscalers: %w", err)
	}
	for _, hpa := range list.Items {
		if ref := hpa.Spec.ScaleTargetRef; ref.Kind == "Deployment" && ref.Name == s.Stock.Name {
			return fmt.Errorf("HorizontalPodAutoscaler %s scales %s, which is to stay at 0; set its scaleTargetRef.name to %s first", hpa.Name, s.Stock.Name, installation.Name)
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
		manager, alternative = "the add-on manager", installation.UseStandalone+", or remove the label addonmanager.kubernetes.io/mode if the cluster runs no such manager"
	case slices.ContainsFunc(d.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == "eks" }):
		manager, alternative = "the EKS add-on", installation.UseStandalone
	case d.Annotations["meta.helm.sh/release-name"] == "rke2-coredns":
		manager, alternative = "RKE2", `set the image and add podptr in the HelmChartConfig rke2-coredns instead (see "Platforms" in docs/install.md)`
	case marked("objectset.rio.cattle.io/hash"):
		manager, alternative = "k3s or Rancher", installation.UseStandalone
	case marked("argocd.argoproj.io/tracking-id") || marked("argocd.argoproj.io/instance"):
		manager, alternative = "Argo CD", useGit
	case marked("kustomize.toolkit.fluxcd.io/name") || marked("helm.toolkit.fluxcd.io/name"):
		manager, alternative = "Flux", useGit
	case marked("meta.helm.sh/release-name"):
		manager, alternative = "Helm", "set the image and add podptr in the values of release "+d.Annotations["meta.helm.sh/release-name"]+" instead"
	case owner != nil:
		manager, alternative = owner.Kind+" "+owner.Name, installation.UseStandalone
	default:
		return nil
	}
	return fmt.Errorf("%s manages Deployment %s/%s and would scale it back up; %s", manager, d.Namespace, d.Name, alternative)
}
