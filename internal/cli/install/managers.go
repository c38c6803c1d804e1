package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/installation"
)

// checkManager refuses, unless forced, where something would restore the replicas of the stock Deployment.
func checkManager(c *installation.Cluster, stock *appsv1.Deployment, force bool) error {
	switch manager, alternative := managerOf(stock); {
	case manager == "":
	case force:
		c.Logf("Warning: going ahead despite the marks of %s. If it scales %s back up, status will say so.", manager, stock.Name)
	default:
		return fmt.Errorf("%s manages Deployment %s/%s and would scale it back up; %s. If its marks are only left over, use --force",
			manager, stock.Namespace, stock.Name, alternative)
	}
	return nil
}

// managerOf returns what manages d, by the marks on it, and how podptr can be run there. Both are empty if nothing does.
func managerOf(d *appsv1.Deployment) (manager, alternative string) {
	const useGit = `commit the output of "install --dry-run" to its repository instead`
	marked := func(key string) bool { return d.Labels[key] != "" || d.Annotations[key] != "" }
	writtenBy := func(manager string) bool {
		return slices.ContainsFunc(d.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == manager })
	}
	switch owner := metav1.GetControllerOf(d); {
	case d.Labels["addonmanager.kubernetes.io/mode"] == "Reconcile":
		return "the add-on manager", installation.UseStandalone
	case writtenBy("eks"):
		return "the EKS add-on", installation.UseStandalone
	case d.Annotations["meta.helm.sh/release-name"] == "rke2-coredns":
		return "RKE2", `set the image and add podptr in the HelmChartConfig rke2-coredns instead (see "Platforms" in docs/install.md)`
	case marked("objectset.rio.cattle.io/hash"):
		return "k3s or Rancher", installation.UseStandalone
	case marked("k0s.k0sproject.io/stack"):
		return "k0s", installation.UseStandalone
	case writtenBy("talos"):
		return "Talos", installation.UseStandalone
	case marked("addon.kops.k8s.io/name"):
		return "kOps", installation.UseStandalone
	case marked("resources.gardener.cloud/managed-by") || marked("resources.gardener.cloud/origin"):
		return "Gardener", installation.UseStandalone
	case marked("doks.digitalocean.com/managed") || marked("c3.doks.digitalocean.com/component"):
		return "DigitalOcean", installation.UseStandalone
	case marked("argocd.argoproj.io/tracking-id") || marked("argocd.argoproj.io/instance"):
		return "Argo CD", useGit
	case marked("kustomize.toolkit.fluxcd.io/name") || marked("helm.toolkit.fluxcd.io/name"):
		return "Flux", useGit
	case marked("meta.helm.sh/release-name"):
		return "Helm", "set the image and add podptr in the values of release " + d.Annotations["meta.helm.sh/release-name"] + " instead (deploy/helm/values.yaml)"
	case owner != nil:
		return owner.Kind + " " + owner.Name, installation.UseStandalone
	}
	return "", ""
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
