package deploy

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/version"
)

// ExampleImage stands for the one that the user has built.
const ExampleImage = "REGISTRY/podptr:" + version.Tag

// A Target is an installation as a command wants it to be.
type Target struct {
	ConfigMap  *corev1.ConfigMap
	Deployment *appsv1.Deployment
	Corefile   *corefile.File
	Config     clusterdns.Config
}

// Container returns the container that runs CoreDNS.
func (t *Target) Container() *corev1.Container {
	return &t.Deployment.Spec.Template.Spec.Containers[t.Config.Container]
}

// newTarget completes d, so that it rolls out pods with the Corefile f in cm.
func newTarget(cm *corev1.ConfigMap, d *appsv1.Deployment, f *corefile.File, config clusterdns.Config) *Target {
	d.Spec.Paused = false
	metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, clusterdns.AnnotationConfig, clusterdns.ContentHash(cm, config.Key, f.String()))
	return &Target{cm, d, f, config}
}

// WithCorefile returns the present installation, whose Deployment has the source live, with another Corefile.
func WithCorefile(s *clusterdns.Objects, live *clusterdns.Source, f *corefile.File) *Target {
	cm := s.ConfigMap.DeepCopy()
	cm.Data[live.Key] = f.String()
	return newTarget(cm, s.Deployment.DeepCopy(), f, live.Config)
}

// Target returns the planned installation with the given image, or with the installed one if that is
// empty. An existing Deployment keeps all else that it has, since the operator may have tuned it.
func (p *Plan) Target(image string) (*Target, error) {
	d := p.Deployment.DeepCopy()
	if d == nil {
		if image == "" {
			return nil, errNoImage(clusterdns.Name)
		}
		d = p.cloneOriginal()
	}
	pod := &d.Spec.Template.Spec
	config, err := clusterdns.FindConfig(pod)
	if err != nil {
		return nil, fmt.Errorf("cannot find the Corefile of Deployment %s/%s: %w", d.Namespace, d.Name, err)
	}
	// It takes over from the original, so it gets at least as many replicas.
	d.Spec.Replicas = new(max(cmp.Or(clusterdns.Replicas(d), p.OriginalReplicas()), clusterdns.Replicas(p.Original)))
	p.newRecord.Write(&d.ObjectMeta)

	container := &pod.Containers[config.Container]
	container.Image = cmp.Or(image, container.Image)
	setGoMemoryLimit(container)

	// The volume follows the original's, whose items say which of the copied keys are files.
	volume := &pod.Volumes[config.Volume]
	volume.VolumeSource = *p.Original.Spec.Template.Spec.Volumes[p.OriginalSource.Volume].VolumeSource.DeepCopy()
	RenameConfigMap(volume, p.OriginalSource.ConfigMap, clusterdns.Name)
	config.ConfigMap, config.Key = clusterdns.Name, p.OriginalSource.Key
	return newTarget(p.newConfigMap, d, p.corefile, config), nil
}

func errNoImage(deployment string) error {
	return fmt.Errorf("there is no Deployment %s whose image could be kept; give --image, such as %s", deployment, ExampleImage)
}

// RenameConfigMap has a volume, which may be a projected one, use another ConfigMap.
func RenameConfigMap(v *corev1.Volume, from, to string) {
	if v.ConfigMap != nil {
		v.ConfigMap.Name = to
		return
	}
	for _, source := range v.Projected.Sources {
		if source.ConfigMap != nil && source.ConfigMap.Name == from {
			source.ConfigMap.Name = to
		}
	}
}

// setGoMemoryLimit has Go collect garbage before the container's limit is reached. The kubelet fills
// in the value, so it follows later changes of the limit. Without a limit it would be the node's memory.
func setGoMemoryLimit(c *corev1.Container) {
	fromLimit := corev1.EnvVar{Name: "GOMEMLIMIT", ValueFrom: &corev1.EnvVarSource{
		ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory", Divisor: resource.MustParse("1")},
	}}
	// A variable in env would override the operator's own in envFrom, whose content may be secret.
	mayHaveOwn := slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == fromLimit.Name }) ||
		slices.ContainsFunc(c.EnvFrom, func(e corev1.EnvFromSource) bool { return e.Prefix == "" })
	switch {
	case c.Resources.Limits.Memory().IsZero():
		c.Env = slices.DeleteFunc(c.Env, func(e corev1.EnvVar) bool { return equality.Semantic.DeepEqual(e, fromLimit) })
	case !mayHaveOwn:
		c.Env = append(c.Env, fromLimit)
	}
}

func (p *Plan) cloneOriginal() *appsv1.Deployment {
	// The original's own labels stay behind: kubeadm fails on finding two Deployments with k8s-app=kube-dns.
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Original.Namespace, Name: clusterdns.Name},
		Spec:       *p.Original.Spec.DeepCopy(),
	}
	metav1.SetMetaDataLabel(&d.Spec.Template.ObjectMeta, clusterdns.LabelRole, clusterdns.RoleClusterDNS)
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{clusterdns.LabelRole: clusterdns.RoleClusterDNS}}

	// kubeadm allows one pod to be unavailable, which is all of them where there is one.
	d.Spec.Strategy = appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("25%"))},
	}

	pod := &d.Spec.Template.Spec
	container := &pod.Containers[p.OriginalSource.Config.Container]
	if len(container.Command) > 0 { // the original image's path to its binary
		container.Command, container.Args = nil, slices.Concat(container.Command[1:], container.Args)
	}
	if container.ReadinessProbe == nil { // or the pod would get queries before it listens
		port := intstr.FromInt(clusterdns.DNSPort(p.Service, pod))
		container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}}}
	}
	// The kernel refuses to run a binary with a file capability that the container lacks.
	if sc := container.SecurityContext; sc != nil && sc.Capabilities != nil && len(sc.Capabilities.Drop) > 0 && !slices.Contains(sc.Capabilities.Add, "NET_BIND_SERVICE") {
		sc.Capabilities.Add = append(sc.Capabilities.Add, "NET_BIND_SERVICE")
	}
	return d
}
