// Package mounts follows a path in a container to the Secret or ConfigMap that is mounted there, so
// that a file can be read through the API, without entering the pod.
package mounts

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Kind is the kind of object that a file comes from.
type Kind string

// The kinds of object that a volume can hold.
const (
	Secret    Kind = "Secret"
	ConfigMap Kind = "ConfigMap"
)

// An Entry is one key of a Secret or ConfigMap.
type Entry struct {
	Volume int // index in the pod's volumes
	Kind   Kind
	Name   string
	Key    string
}

// String returns the form "Secret etcd-peer:tls.crt".
func (e Entry) String() string { return string(e.Kind) + " " + e.Name + ":" + e.Key }

// Entries returns the keys that may appear in the container as file. There are several only in a
// projected volume, where the spec does not say which object has a key; those that the spec maps to
// the file by name come first. A mount's SubPathExpr must have been expanded.
func Entries(pod *corev1.PodSpec, container *corev1.Container, file string) []Entry {
	volume, inVolume := locate(pod, container, file)
	var named, possible []Entry
	for _, o := range objectsIn(pod, volume) {
		if len(o.items) == 0 && !strings.Contains(inVolume, "/") {
			possible = append(possible, Entry{volume, o.kind, o.name, inVolume})
		}
		for _, item := range o.items {
			if path.Clean(item.Path) == inVolume {
				named = append(named, Entry{volume, o.kind, o.name, item.Key})
			}
		}
	}
	return append(named, possible...)
}

// absolute resolves file against the container's working directory. The image's own is not in the
// spec, and is taken to be the root.
func absolute(container *corev1.Container, file string) string {
	if path.IsAbs(file) {
		return path.Clean(file)
	}
	return path.Join("/", container.WorkingDir, file)
}

// locate returns the index of the volume that is mounted closest above file, or -1, and the file's
// path in that volume.
func locate(pod *corev1.PodSpec, container *corev1.Container, file string) (volume int, inVolume string) {
	file = absolute(container, file)
	for dir := file; dir != "/"; dir = path.Dir(dir) {
		for _, mount := range container.VolumeMounts {
			if path.Clean(mount.MountPath) == dir {
				volume = slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
				return volume, path.Join(".", mount.SubPath, mount.SubPathExpr, file[len(dir):])
			}
		}
	}
	return -1, ""
}

// An object is a Secret or ConfigMap in a volume. Without items, each of its keys is a file.
type object struct {
	kind     Kind
	name     string
	items    []corev1.KeyToPath
	optional *bool
}

func objectsIn(pod *corev1.PodSpec, volume int) []object {
	if volume < 0 {
		return nil
	}
	var objects []object
	switch v := pod.Volumes[volume]; {
	case v.Secret != nil:
		objects = append(objects, object{Secret, v.Secret.SecretName, v.Secret.Items, v.Secret.Optional})
	case v.ConfigMap != nil:
		objects = append(objects, object{ConfigMap, v.ConfigMap.Name, v.ConfigMap.Items, v.ConfigMap.Optional})
	case v.Projected != nil:
		for _, p := range v.Projected.Sources {
			if p.Secret != nil {
				objects = append(objects, object{Secret, p.Secret.Name, p.Secret.Items, p.Secret.Optional})
			}
			if p.ConfigMap != nil {
				objects = append(objects, object{ConfigMap, p.ConfigMap.Name, p.ConfigMap.Items, p.ConfigMap.Optional})
			}
		}
	}
	return objects
}
