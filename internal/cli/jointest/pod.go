package jointest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/etcdjoin"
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

// A placement chooses nodes by their names. The scheduler picks among those, and so minds taints,
// cordons and capacity.
type placement []corev1.NodeSelectorRequirement

func (p placement) with(operator corev1.NodeSelectorOperator, node string) placement {
	return append(p, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{node}})
}

func onNode(node string) placement { return placement{}.with(corev1.NodeSelectorOpIn, node) }

func (p placement) notOn(node string) placement { return p.with(corev1.NodeSelectorOpNotIn, node) }

func (p placement) apply(spec *corev1.PodSpec) {
	if len(p) > 0 {
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: p}}},
		}}
	}
}
