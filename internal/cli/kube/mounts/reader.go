package mounts

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/kube"
)

// A Reader reads the Secrets and ConfigMaps of one namespace, each once. It is not for concurrent use.
type Reader struct {
	client    corev1client.CoreV1Interface
	namespace string
	cache     map[objectID]fetched
}

type objectID struct {
	kind Kind
	name string
}

type fetched struct {
	data map[string][]byte
	err  error
}

// NewReader returns a Reader for namespace.
func NewReader(client corev1client.CoreV1Interface, namespace string) *Reader {
	return &Reader{client: client, namespace: namespace, cache: map[objectID]fetched{}}
}

// Data returns the keys and values of a Secret or ConfigMap.
func (r *Reader) Data(ctx context.Context, kind Kind, name string) (map[string][]byte, error) {
	id := objectID{kind, name}
	result, ok := r.cache[id]
	if !ok {
		result.data, result.err = kube.Read(ctx, fmt.Sprintf("read %s %s/%s", kind, r.namespace, name), func() (map[string][]byte, error) { return r.fetch(ctx, id) })
		r.cache[id] = result
	}
	return result.data, result.err
}

func (r *Reader) fetch(ctx context.Context, id objectID) (map[string][]byte, error) {
	if id.kind == Secret {
		secret, err := r.client.Secrets(r.namespace).Get(ctx, id.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	}
	cm, err := r.client.ConfigMaps(r.namespace).Get(ctx, id.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	maps.Copy(data, cm.BinaryData)
	for key, value := range cm.Data {
		data[key] = []byte(value)
	}
	return data, nil
}

// ReadFile returns the content of a file in the container, and where that comes from.
func (r *Reader) ReadFile(ctx context.Context, pod *corev1.PodSpec, container *corev1.Container, file string) ([]byte, Entry, error) {
	failure := fmt.Errorf("%s is not mounted from a Secret or ConfigMap", file)
	for _, source := range Entries(pod, container, file) {
		data, err := r.Data(ctx, source.Kind, source.Name)
		if content, ok := data[source.Key]; ok {
			return content, source, nil
		}
		if err != nil {
			failure = err // unless a later source has the file
		}
	}
	return nil, Entry{}, failure
}

// Glob returns the sorted, absolute paths of the container's files that match pattern and come from
// a Secret or ConfigMap. Only the pattern's last element may have wildcards.
func (r *Reader) Glob(ctx context.Context, pod *corev1.PodSpec, container *corev1.Container, pattern string) ([]string, error) {
	pattern = absolute(container, pattern)
	var files []string
	for _, mount := range container.VolumeMounts {
		if ok, _ := path.Match(pattern, path.Clean(mount.MountPath)); ok && mount.SubPath != "" { // a single file
			files = append(files, path.Clean(mount.MountPath))
		}
	}
	if slices.Contains(files, pattern) {
		return files, nil
	}
	volume, inVolume := locate(pod, container, pattern)
	for _, o := range objectsIn(pod, volume) {
		data, err := r.Data(ctx, o.kind, o.name)
		if apierrors.IsNotFound(err) && ptr.Deref(o.optional, false) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, name := range o.paths(data) {
			if ok, _ := path.Match(inVolume, name); ok {
				files = append(files, path.Join(path.Dir(pattern), path.Base(name)))
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

// paths returns the files that the object puts in its volume, given its data.
func (o object) paths(data map[string][]byte) []string {
	if len(o.items) == 0 {
		return slices.Collect(maps.Keys(data))
	}
	var paths []string
	for _, item := range o.items {
		if _, ok := data[item.Key]; ok {
			paths = append(paths, path.Clean(item.Path))
		}
	}
	return paths
}
