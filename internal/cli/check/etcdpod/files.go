package etcdpod

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Objects reads the Secrets and ConfigMaps of one namespace, each once. It is not for concurrent use.
type Objects struct {
	client    corev1client.CoreV1Interface
	namespace string
	cache     map[string]object
}

type object struct {
	data map[string][]byte
	err  error
}

// NewObjects returns a reader for namespace.
func NewObjects(client corev1client.CoreV1Interface, namespace string) *Objects {
	return &Objects{client: client, namespace: namespace, cache: map[string]object{}}
}

func (o *Objects) once(id string, get func() (map[string][]byte, error)) (map[string][]byte, error) {
	cached, ok := o.cache[id]
	if !ok {
		cached.data, cached.err = get()
		o.cache[id] = cached
	}
	return cached.data, cached.err
}

// Secret returns a Secret's data.
func (o *Objects) Secret(ctx context.Context, name string) (map[string][]byte, error) {
	return o.once("secret/"+name, func() (map[string][]byte, error) {
		secret, err := o.client.Secrets(o.namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	})
}

func (o *Objects) configMap(ctx context.Context, name string) (map[string][]byte, error) {
	return o.once("configmap/"+name, func() (map[string][]byte, error) {
		cm, err := o.client.ConfigMaps(o.namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		data := map[string][]byte{}
		for key, value := range cm.Data {
			data[key] = []byte(value)
		}
		return data, nil
	})
}

// File returns the content of a file that is mounted from a Secret or ConfigMap, and its origin,
// such as "Secret etcd-peer:tls.crt".
func (e *Etcd) File(ctx context.Context, name string) (content []byte, origin string, err error) {
	if strings.Contains(name, "$") {
		return nil, "", fmt.Errorf("the path %s has a variable that is set only at run time", name)
	}
	volume, inVolume := e.volumeOf(name)
	for _, source := range projections(volume) {
		var (
			data   map[string][]byte
			items  []corev1.KeyToPath
			getErr error
		)
		switch {
		case source.Secret != nil:
			origin, items = "Secret "+source.Secret.Name, source.Secret.Items
			data, getErr = e.objects.Secret(ctx, source.Secret.Name)
		case source.ConfigMap != nil:
			origin, items = "ConfigMap "+source.ConfigMap.Name, source.ConfigMap.Items
			data, getErr = e.objects.configMap(ctx, source.ConfigMap.Name)
		}
		if getErr != nil {
			err = getErr // another source may have the file
		}
		if key := keyOf(items, inVolume); data[key] != nil {
			return data[key], origin + ":" + key, nil
		}
	}
	if err == nil {
		err = fmt.Errorf("%s is not mounted from a Secret or ConfigMap", name)
	}
	return nil, "", err
}

// volumeOf returns the volume mounted closest above a file, and the file's path in it.
func (e *Etcd) volumeOf(name string) (volume corev1.VolumeSource, inVolume string) {
	if !path.IsAbs(name) {
		name = path.Join("/", e.container.WorkingDir, name)
	}
	name = path.Clean(name)
	for dir := name; dir != "/"; dir = path.Dir(dir) {
		for _, mount := range e.container.VolumeMounts {
			i := slices.IndexFunc(e.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
			if i >= 0 && path.Clean(mount.MountPath) == dir {
				return e.pod.Spec.Volumes[i].VolumeSource, path.Join(".", mount.SubPath, e.expand(mount.SubPathExpr), name[len(dir):])
			}
		}
	}
	return corev1.VolumeSource{}, ""
}

// projections gives the three kinds of volume that hold API objects one shape.
func projections(v corev1.VolumeSource) []corev1.VolumeProjection {
	switch {
	case v.Secret != nil:
		name := corev1.LocalObjectReference{Name: v.Secret.SecretName}
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: name, Items: v.Secret.Items}}}
	case v.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items}}}
	case v.Projected != nil:
		return v.Projected.Sources
	}
	return nil
}

// keyOf returns the key that appears at a path of a volume, or "".
func keyOf(items []corev1.KeyToPath, inVolume string) string {
	if len(items) == 0 {
		return inVolume
	}
	for _, item := range items {
		if path.Clean(item.Path) == inVolume {
			return item.Key
		}
	}
	return ""
}
