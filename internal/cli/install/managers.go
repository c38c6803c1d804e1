package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
)

// refuseManagers returns a refusal where something would revert what install writes.
func refuseManagers(c *installation.Cluster, s *installation.State) error {
	instead := installation.UseStandalone
	switch m := clusterdns.ManagerOf(s.Stock); m.Kind {
	case clusterdns.Unmanaged, clusterdns.GitOps:
		return installation.RefuseGitOps(s.Objects(), fmt.Sprintf("Instead, commit the output of %q. Once those pods are ready, set the replicas of %s to 0 in a later commit",
			c.Command("install --dry-run --image REF"), s.Stock.Name))
	case clusterdns.Helm:
		instead = `put podptr into its values instead; see "With Helm" in docs/install.md`
		fallthrough
	default:
		return fmt.Errorf("%s manages Deployment %s/%s and would scale it back up; %s", m.Name, c.Namespace, s.Stock.Name, instead)
	}
}

// checkAutoscalers refuses where something scales the stock Deployment.
func checkAutoscalers(ctx context.Context, c *installation.Cluster, s *installation.State) error {
	for _, d := range s.Deployments {
		if installation.Replicas(&d) > 0 && scales(&d, s.Stock.Name) {
			return fmt.Errorf("the autoscaler %[1]s would scale %[2]s back up; stop it (%[3]s), install, then start it with --target=deployment/%[4]s",
				d.Name, s.Stock.Name, c.KubectlHere("scale deployment/"+d.Name+" --replicas=0"), installation.Name)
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
