package health

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// installationProblems says how the objects that install made compare with the original CoreDNS.
func installationProblems(a remedy.Advisor, s *clusterdns.Server) (problems []remedy.Problem) {
	add := func(code string, fix []remedy.Step, format string, args ...any) {
		problems = append(problems, remedy.NewProblem(code, fix, format, args...))
	}
	o := s.Objects.Value()
	switch {
	case o.Deployment == nil:
		add("unfinished", a.Reinstall(s, "finishes it"), "the installation is unfinished: Deployment %s is missing", o.Name)
	case o.ConfigMap == nil:
		add("unfinished", a.Reinstall(s, "finishes it"), "the installation is unfinished: ConfigMap %s is missing", o.Name)
	case clusterdns.Replicas(o.Deployment) == 0:
		add("unfinished", a.Reinstall(s, "finishes it"), "the installation is unfinished: Deployment %s has no replicas", o.Name)
	case clusterdns.Replicas(o.Original) > 0:
		add("stock-running", a.Reinstall(s, "scales it to 0"),
			"Deployment %s runs beside podptr, and etcd refuses members whose lookup it gets: an install is unfinished, or it was scaled up again", o.Original.Name)
	}
	if o.Deployment != nil {
		for _, condition := range o.Deployment.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				add("pod-not-ready", []remedy.Step{remedy.Say("Exempt the Deployment from that quota or policy.")}, "Deployment %s cannot create pods: %s", o.Name, condition.Message)
			}
		}
	}
	if s.IsStandalone() {
		return problems
	}
	switch p, err := deploy.NewPlan(a.Snapshot); {
	case err != nil:
		add("cannot-compare", []remedy.Step{remedy.Say("Correct that error first, since install would stop at it too.")}, "the Corefile cannot be compared with the original one: %v", err)
	case o.ConfigMap != nil && p.Drift() != "" && a.PodSample.Unknown(): // install would go by other pods' zones too
		add("drift", a.Reinstall(s, "copies it again"), "the Corefile seems to have drifted from ConfigMap %s, though you %v", p.OriginalSource.ConfigMap, a.PodSample.Why())
	case o.ConfigMap != nil && p.Drift() != "":
		add("drift", a.Reinstall(s, "copies it again"), "the Corefile has drifted from ConfigMap %s", p.OriginalSource.ConfigMap)
	}
	return problems
}
