package status

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
)

// standaloneLabel is on the Service of deploy/standalone.
const standaloneLabel = "app.kubernetes.io/name=podptr"

// Inspect describes cluster DNS or, if podptr runs only beside it, that podptr. It changes nothing.
func Inspect(ctx context.Context, c *installation.Cluster) (*Report, error) {
	searching := c.Namespace == "" && c.Service == ""
	s, err := c.Load(ctx, nil)
	if err != nil {
		return nil, err
	}
	report, err := inspectService(ctx, c, s)
	if err != nil || report.InstalledBy != "none" {
		return report, err
	}
	// Trouble with cluster DNS itself comes first.
	if searching && len(report.Problems) == 0 {
		if beside, err := inspectStandalone(ctx, *c); err != nil || beside != nil {
			return beside, err
		}
	}
	report.Healthy = false
	report.add(Problem{"not-installed", `nothing was installed by "kubectl podptr install", and no pod of Service ` + report.Service + " has podptr",
		c.Command("install --image REF") + " installs it. If it runs elsewhere, name its Service with --service."})
	return report, nil
}

// inspectStandalone returns nil if the user can see no standalone podptr.
func inspectStandalone(ctx context.Context, c installation.Cluster) (*Report, error) {
	list, err := c.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: standaloneLabel})
	if apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(list.Items, func(svc corev1.Service) bool { return clusterdns.ServesDNS(&svc) })
	if i < 0 {
		return nil, nil
	}
	c.Namespace, c.Service = list.Items[i].Namespace, list.Items[i].Name
	return Inspect(ctx, &c)
}

func inspectService(ctx context.Context, c *installation.Cluster, s *installation.State) (*Report, error) {
	seen, err := observeAll(ctx, c, s.Service)
	if err != nil {
		return nil, err
	}
	report := &Report{InstalledBy: "none", Service: s.Service.Namespace + "/" + s.Service.Name, Replicas: []Replica{}, Problems: []Problem{}}
	switch {
	case s.Installed():
		report.InstalledBy = "install"
	case slices.ContainsFunc(seen, (*observation).meantToHavePodptr):
		report.InstalledBy = "other"
	}
	advice := adviser{c, s}
	if !slices.ContainsFunc(seen, (*observation).serves) {
		report.add(Problem{"no-dns", "no pod serves DNS behind Service " + report.Service, advice.restoreDNS()})
	}
	for _, o := range seen {
		report.Replicas = append(report.Replicas, o.row())
		report.add(advice.corefileProblems(o)...)
		if p, ok := advice.podProblem(o); ok && (p.Code != codeAbsent && p.Code != codeNoMetrics || report.InstalledBy != "none") {
			report.add(p)
		}
	}
	if s.Installed() {
		inspectInstallation(ctx, c, s, report)
	}
	report.Healthy = len(report.Problems) == 0
	return report, nil
}

// inspectInstallation adds how the objects that install made stand to the cluster's own.
func inspectInstallation(ctx context.Context, c *installation.Cluster, s *installation.State, report *Report) {
	finish := c.Command("install") + " finishes it, and " + c.Command("uninstall") + " removes it."
	switch {
	case s.Deployment == nil:
		report.add(Problem{"unfinished", "the installation is unfinished: Deployment " + installation.Name + " is missing",
			c.Command("install --image REF") + " finishes it, and " + c.Command("uninstall") + " removes it."})
	case s.ConfigMap == nil:
		report.add(Problem{"unfinished", "the installation is unfinished: ConfigMap " + installation.Name + " is missing", finish})
	case installation.Replicas(s.Deployment) == 0:
		report.add(Problem{"unfinished", "the installation is unfinished: Deployment " + installation.Name + " has no replicas", finish})
	case installation.Replicas(s.Stock) > 0:
		report.add(Problem{"stock-running",
			fmt.Sprintf("Deployment %s runs beside podptr, and etcd refuses members whose lookup it gets: an install is unfinished, or it was scaled up again", s.Stock.Name),
			c.Command("install") + " scales it to 0. If a manager or an autoscaler keeps bringing it back, see \"Platforms\" in docs/install.md."})
	}
	if d := s.Deployment; d != nil {
		for _, condition := range d.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				report.add(Problem{"pod-not-ready", "Deployment " + d.Name + " cannot create pods: " + condition.Message, "Lift that quota or policy for it."})
			}
		}
	}

	switch p, err := c.Plan(ctx, s); {
	case err != nil:
		report.add(Problem{"cannot-compare", "the Corefile cannot be compared with the cluster's own: " + err.Error(), "Mend that first, since install would stop at it too."})
	case s.ConfigMap == nil:
	case p.Drift() == "":
		report.inStepWith = p.StockSource.ConfigMap
	default:
		report.Drift = p.Drift()
		report.add(Problem{"drift", "the Corefile has drifted from ConfigMap " + p.StockSource.ConfigMap, c.Command("install") + " copies it again."})
	}
}
