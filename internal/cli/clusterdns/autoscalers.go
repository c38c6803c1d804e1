package clusterdns

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// An Autoscaler sets a Deployment's replicas. The zero Autoscaler is none.
type Autoscaler struct {
	Name string
	// Horizontal tells a HorizontalPodAutoscaler from the Deployment of a cluster-proportional-autoscaler.
	Horizontal bool
}

// findAutoscaler returns what scales target. deployments are the Deployments of its namespace.
func findAutoscaler(ctx context.Context, client kubernetes.Interface, target *appsv1.Deployment, deployments []appsv1.Deployment) (Autoscaler, error) {
	for _, d := range deployments {
		if Replicas(&d) > 0 && scales(&d, target.Name) {
			return Autoscaler{Name: d.Name}, nil
		}
	}
	list, err := client.AutoscalingV1().HorizontalPodAutoscalers(target.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return Autoscaler{}, fmt.Errorf("looking for autoscalers: %w", err)
	}
	for _, hpa := range list.Items {
		if ref := hpa.Spec.ScaleTargetRef; ref.Kind == "Deployment" && ref.Name == target.Name {
			return Autoscaler{hpa.Name, true}, nil
		}
	}
	return Autoscaler{}, nil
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
