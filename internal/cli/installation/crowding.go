package installation

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// WarnOfCrowding warns if d's pods must keep apart, and there are too few nodes for n of them beside
// those of other, which may be nil. It is silent if the user may not list nodes. It does not weigh
// node affinity or free resources, so there may be even less room than it finds.
func (c *Cluster) WarnOfCrowding(ctx context.Context, d *appsv1.Deployment, n int32, other *appsv1.Deployment) {
	template := &d.Spec.Template
	if template.Spec.Affinity == nil || template.Spec.Affinity.PodAntiAffinity == nil {
		return
	}
	for _, term := range template.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		// With matchLabelKeys, only the pods of one rollout repel each other.
		if err != nil || !selector.Matches(labels.Set(template.Labels)) || len(term.MatchLabelKeys) > 0 {
			continue
		}
		pods := n
		if other != nil && selector.Matches(labels.Set(other.Spec.Template.Labels)) {
			pods += clusterdns.Replicas(other)
		}
		nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: labels.Set(template.Spec.NodeSelector).String()})
		if err != nil {
			return
		}
		if room := countPlaces(nodes.Items, &template.Spec, term.TopologyKey); room < int(pods) {
			c.Logf("Warning: a required anti-affinity allows one DNS pod for each %s, which leaves room for %d, and %d must run at once. "+
				"Add nodes, or scale the DNS Deployments down until this is done.", term.TopologyKey, room, pods)
		}
	}
}

// countPlaces returns how many values the label topologyKey has among the nodes that accept pod.
func countPlaces(nodes []corev1.Node, pod *corev1.PodSpec, topologyKey string) int {
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
	}
	places := map[string]bool{}
	for _, node := range nodes {
		if !slices.ContainsFunc(node.Spec.Taints, repels) { // a cordon is a taint too
			places[cmp.Or(node.Labels[topologyKey], node.Name)] = true
		}
	}
	return len(places)
}
