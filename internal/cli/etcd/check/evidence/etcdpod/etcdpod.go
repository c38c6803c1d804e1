// Package etcdpod reads etcd's settings and files as etcd does, but out of a pod's spec and the
// objects that it mounts, without entering the pod.
package etcdpod

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/kube/mounts"
	"github.com/podptr/podptr/internal/membership"
)

// DefaultPeerPort is where etcd listens to its peers unless it is told otherwise.
const DefaultPeerPort = membership.EtcdPeerPort

// Etcd is the container of a pod that runs etcd.
type Etcd struct {
	Container *corev1.Container
	// Likeness is higher the surer it is that Container runs etcd. It is 0 if nothing points to that.
	Likeness int
	// ConfigErr says why the file that --config-file names could not be read. No setting is known then.
	ConfigErr error

	// FromFile is set if there is such a file. etcd then ignores all flags and variables.
	FromFile bool

	pod   *corev1.Pod
	env   map[string]string // the container's variables, and those that its script exports
	flags map[string]string // from the command line, or else from the file
	// hidden is set if variables or arguments could not be read, so that any setting may be among them.
	hidden bool
}

// Find returns the container that is most like etcd's: one with peer settings, or else one with its
// port or its name, or else the first.
func Find(ctx context.Context, objects *mounts.Reader, pod *corev1.Pod) *Etcd {
	var candidates []*Etcd
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		e := &Etcd{Container: c, pod: pod}
		e.readEnv(ctx, objects)
		e.readCommand()
		e.readConfigFile(ctx, objects)
		e.Likeness = e.likeness()
		candidates = append(candidates, e)
	}
	return slices.MaxFunc(candidates, func(a, b *Etcd) int { return a.Likeness - b.Likeness })
}

func (e *Etcd) likeness() int {
	switch {
	case e.HasPeerSettings():
		return 3
	case slices.ContainsFunc(e.Container.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == DefaultPeerPort }):
		return 2
	case e.Container.Name == "etcd" || len(e.Container.Command) > 0 && path.Base(e.Container.Command[0]) == "etcd":
		return 1
	}
	return 0
}

// HasPeerSettings reports whether the container is given settings that only etcd has.
func (e *Etcd) HasPeerSettings() bool {
	return slices.ContainsFunc([]string{"peer-cert-file", "initial-advertise-peer-urls", "listen-peer-urls"},
		func(flag string) bool { return e.Setting(flag) != "" })
}

var imageTag = regexp.MustCompile(`(?:^|/)etcd:v?(3\.\d+\.\d+)`)

// ImageVersion returns the release of etcd that the image's tag names, or nil.
func (e *Etcd) ImageVersion() *version.Version {
	if match := imageTag.FindStringSubmatch(e.Container.Image); match != nil {
		v, _ := version.ParseGeneric(match[1]) // nil for numbers that overflow
		return v
	}
	return nil
}

// File returns the content of the file that a setting names, and its origin, such as
// "Secret etcd-peer:tls.crt". It must be mounted from a Secret or ConfigMap.
func (e *Etcd) File(ctx context.Context, objects *mounts.Reader, flag string) (content []byte, origin string, err error) {
	name := e.Setting(flag)
	switch {
	case e.ConfigErr != nil:
		return nil, "", e.ConfigErr
	case name == "":
		return nil, "", fmt.Errorf("no --%s is in the pod's spec", flag)
	case !known(name):
		return nil, "", fmt.Errorf("the path %s has a variable that is set only at run time", name)
	}
	container := e.Container.DeepCopy()
	for i, mount := range container.VolumeMounts {
		container.VolumeMounts[i].SubPathExpr = e.expand(mount.SubPathExpr)
	}
	content, source, err := objects.ReadFile(ctx, &e.pod.Spec, container, name)
	return content, source.String(), err
}
