package podstatus

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// An Obstacle is an error that a setting of the pod would fix. One of its fields says which.
type Obstacle struct {
	error
	// PullSecret is set if the registry wants credentials.
	PullSecret bool
	// Tolerations would let the pod onto a node. They include its own. One has the key [UnknownTaint] if the nodes cannot be read.
	Tolerations []corev1.Toleration
	// Resources are those that a quota demands, such as "limits.cpu", by the container that lacks them.
	Resources map[string][]string
}

func (o *Obstacle) Unwrap() error { return o.error }

// UnknownTaint stands for the key of a taint that could not be seen.
const UnknownTaint = "TAINT_KEY"

var registryRefusal = regexp.MustCompile(`(?i)\b40[13]\b|unauthorized|authoriz|authenticat|denied|credentials`)

func pullFailure(err error) error {
	if registryRefusal.MatchString(err.Error()) {
		return &Obstacle{error: err, PullSecret: true}
	}
	return err
}

// demanded is a part of the quota admission's "must specify limits.cpu for: a,b; limits.memory for: a".
var demanded = regexp.MustCompile(`((?:limits\.|requests\.)?(?:cpu|memory)) for: ([\w,-]+)`)

// NotCreated returns the error with which the API server has refused a pod, as an [Obstacle] if a quota wants a setting.
func NotCreated(err error) error {
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "must specify") {
		return err
	}
	resources := map[string][]string{}
	for _, match := range demanded.FindAllStringSubmatch(err.Error(), -1) {
		for container := range strings.SplitSeq(match[2], ",") {
			resources[container] = append(resources[container], match[1])
		}
	}
	return &Obstacle{error: err, Resources: resources}
}

const (
	// scaleUpTime is how long a node autoscaler takes to say that it adds a node for a pod.
	scaleUpTime = 12 * time.Second
	// transientTaints are Kubernetes' own, for a node that starts, drains or is unwell.
	transientTaints = "node.kubernetes.io/"
)

var taintedNodes = regexp.MustCompile(`(\d+) node\(s\) had untolerated taint`)

// unschedulable is permanent once it is certain that taints keep the pod off every node.
func unschedulable(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, condition corev1.PodCondition) error {
	err := fmt.Errorf("pod %s cannot be scheduled: %s", pod.Name, condition.Message)
	tainted := 0
	for _, match := range taintedNodes.FindAllStringSubmatch(condition.Message, -1) {
		n, _ := strconv.Atoi(match[1]) // digits
		tainted += n
	}
	if tainted == 0 || !strings.HasPrefix(condition.Message, fmt.Sprintf("0/%d nodes", tainted)) || time.Since(condition.LastTransitionTime.Time) < scaleUpTime || nodeIsComing(ctx, client, pod) {
		return err
	}
	missing := missingTolerations(ctx, client, pod)
	if len(missing) == 0 {
		return err
	}
	// A patch replaces the whole list. Admission adds those for transient taints by itself.
	own := slices.DeleteFunc(slices.Clone(pod.Spec.Tolerations), func(t corev1.Toleration) bool { return strings.HasPrefix(t.Key, transientTaints) })
	return poll.Permanent(&Obstacle{error: err, Tolerations: append(own, missing...)})
}

// nodeIsComing goes by the events of Cluster Autoscaler and Karpenter.
func nodeIsComing(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) bool {
	events, err := client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
	return err == nil && slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Reason == "TriggeredScaleUp" || e.Reason == "Nominated" })
}

// missingTolerations returns the fewest that open a node to the pod, preferring one outside the control plane.
// There are none if a node has only transient taints.
func missingTolerations(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) []corev1.Toleration {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: labels.Set(pod.Spec.NodeSelector).String()})
	if err != nil || len(nodes.Items) == 0 {
		return []corev1.Toleration{{Key: UnknownTaint, Operator: corev1.TolerationOpExists}}
	}
	var choices [][]corev1.Toleration
	for _, node := range nodes.Items {
		var missing []corev1.Toleration
		for _, taint := range node.Spec.Taints {
			tolerated := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
			if !tolerated && taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, transientTaints) {
				missing = append(missing, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
			}
		}
		choices = append(choices, missing)
	}
	cost := func(list []corev1.Toleration) int {
		if slices.ContainsFunc(list, func(t corev1.Toleration) bool { return t.Key == "node-role.kubernetes.io/control-plane" }) {
			return math.MaxInt
		}
		return len(list)
	}
	return slices.MinFunc(choices, func(a, b []corev1.Toleration) int { return cmp.Compare(cost(a), cost(b)) })
}
