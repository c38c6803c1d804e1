package jointest

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
)

// nonRootUser is needed because etcd's official images run as root by default.
const nonRootUser = 65532

// restrict makes a member's pod meet the restricted pod security standard, and quotas that demand
// requests and limits. Without chooseUser, admission is left to give it a user ID.
func restrict(spec *corev1.PodSpec, chooseUser bool) {
	spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	spec.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if chooseUser {
		spec.SecurityContext.RunAsUser = new(int64(nonRootUser))
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})

	etcd := &spec.Containers[0]
	etcd.VolumeMounts = append(etcd.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: etcdjoin.WritablePath})
	etcd.SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	etcd.Resources = corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
		Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("256Mi")},
	}
}

// addProbes is for clusters that admit no container without them, as AKS Automatic. They go to a port of
// their own, since etcd would log each probe of the peer port as a rejected connection.
func addProbes(etcd *corev1.Container) {
	const port = 2381
	etcd.Args = append(etcd.Args, fmt.Sprintf("--listen-metrics-urls=http://0.0.0.0:%d", port))
	listens := corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}}
	etcd.ReadinessProbe = &corev1.Probe{ProbeHandler: listens, PeriodSeconds: 1}
	etcd.LivenessProbe = &corev1.Probe{ProbeHandler: listens, InitialDelaySeconds: 60}
}

// A placement chooses nodes by their names. The scheduler picks among those, and so minds taints,
// cordons and capacity.
type placement []corev1.NodeSelectorRequirement

func (p placement) with(operator corev1.NodeSelectorOperator, node string) placement {
	return append(p, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{node}})
}

func onNode(node string) placement { return placement{}.with(corev1.NodeSelectorOpIn, node) }

func (p placement) notOn(node string) placement { return p.with(corev1.NodeSelectorOpNotIn, node) }

// apply narrows whatever node affinity the pod has.
func (p placement) apply(spec *corev1.PodSpec) {
	if len(p) == 0 {
		return
	}
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := &spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*required = cmp.Or(*required, &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)})
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields, p...)
	}
}
