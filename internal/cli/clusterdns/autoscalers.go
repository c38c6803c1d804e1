package clusterdns

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/kube"
)

// An Autoscaler sets a Deployment's replicas. It is a HorizontalPodAutoscaler, or the Deployment of a cluster-proportional-autoscaler.
type Autoscaler struct{ Name string }

// findAutoscaler returns what scales target. deployments are the Deployments of its namespace.
func (l *loader) findAutoscaler(ctx context.Context, target *appsv1.Deployment, deployments []appsv1.Deployment) Part[Autoscaler] {
	for _, d := range deployments {
		if Replicas(&d) > 0 && scales(&d, target.Name) {
			return presentPart(Autoscaler{Name: d.Name})
		}
	}
	list, err := kube.Read(ctx, "list the HorizontalPodAutoscalers of namespace "+target.Namespace, func() (*autoscalingv1.HorizontalPodAutoscalerList, error) {
		return l.cluster.Client.AutoscalingV1().HorizontalPodAutoscalers(target.Namespace).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return partOf(l, Autoscaler{}, err)
	}
	for _, hpa := range list.Items {
		if ref := hpa.Spec.ScaleTargetRef; ref.Kind == "Deployment" && ref.Name == target.Name {
			return presentPart(Autoscaler{Name: hpa.Name})
		}
	}
	return absentPart[Autoscaler](fmt.Errorf("nothing scales Deployment %s", target.Name))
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
