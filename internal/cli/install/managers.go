package install

import (
	"context"
	"fmt"

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
)

// refuseManagers returns a refusal where something would revert what install writes.
func refuseManagers(c *installation.Cluster, s *clusterdns.Objects) error {
	instead := clusterdns.UseStandalone
	switch m := clusterdns.ManagerOf(s.Original); m.Kind {
	case clusterdns.Unmanaged, clusterdns.GitOps:
		return installation.RefuseGitOps(s.All(), fmt.Sprintf("Instead, commit the output of %q. Once those pods are ready, set the replicas of %s to 0 in a later commit",
			c.Command("install --dry-run --image REF"), s.Original.Name))
	case clusterdns.Helm:
		instead = "put podptr into its values instead, as " + advice.HelmSteps + " says"
		fallthrough
	default:
		return fmt.Errorf("%s manages Deployment %s/%s and would scale it back up; %s", m.Name, c.Namespace, s.Original.Name, instead)
	}
}

// checkAutoscalers refuses where something scales the stock Deployment.
func checkAutoscalers(ctx context.Context, c *installation.Cluster, s *clusterdns.Objects) error {
	switch a, err := clusterdns.FindAutoscaler(ctx, c.Client, s.Original, s.Deployments); {
	case a.Name == "":
		return err
	case a.Horizontal:
		return fmt.Errorf("HorizontalPodAutoscaler %s scales %s, which is to stay at 0; set its scaleTargetRef.name to %s first, or %s",
			a.Name, s.Original.Name, clusterdns.Name, clusterdns.UseStandalone)
	default:
		return fmt.Errorf("the autoscaler %s would scale %s back up; stop it (%s), install, then start it with --target=deployment/%s; or %s",
			a.Name, s.Original.Name, c.KubectlHere("scale deployment/"+a.Name+" --replicas=0"), clusterdns.Name, clusterdns.UseStandalone)
	}
}
