package etcdpod

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/kube/mounts"
)

// readEnv collects the container's variables. It reads no Secret for them, since those hold
// passwords. A variable whose value cannot be known has itself as its value: "$(NAME)".
func (e *Etcd) readEnv(ctx context.Context, objects *mounts.Reader) {
	e.env = map[string]string{}
	if spec := e.pod.Spec; !spec.HostNetwork && !ptr.Deref(spec.SetHostnameAsFQDN, false) {
		e.env["HOSTNAME"] = cmp.Or(spec.Hostname, e.pod.Name)
	}
	for _, from := range e.Container.EnvFrom {
		if from.ConfigMapRef == nil {
			e.hidden = true
			continue
		}
		data, err := objects.Data(ctx, mounts.ConfigMap, from.ConfigMapRef.Name)
		e.hidden = e.hidden || err != nil
		for key, value := range data {
			e.env[from.Prefix+key] = string(value)
		}
	}
	for _, v := range e.Container.Env {
		value, ok := e.valueOf(ctx, objects, v)
		if !ok {
			value = "$(" + v.Name + ")"
		}
		e.env[v.Name] = value
	}
}

func (e *Etcd) valueOf(ctx context.Context, objects *mounts.Reader, v corev1.EnvVar) (value string, ok bool) {
	switch from := v.ValueFrom; {
	case from == nil:
		return e.expand(v.Value), true
	case from.FieldRef != nil:
		return field(e.pod, from.FieldRef.FieldPath)
	case from.ConfigMapKeyRef != nil:
		data, err := objects.Data(ctx, mounts.ConfigMap, from.ConfigMapKeyRef.Name)
		return string(data[from.ConfigMapKeyRef.Key]), err == nil
	}
	return "", false
}

// field is the downward API. As in the kubelet, a label or annotation that the pod lacks is "".
func field(pod *corev1.Pod, path string) (value string, ok bool) {
	name, key, _ := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	switch name {
	case "metadata.labels":
		return pod.Labels[key], true
	case "metadata.annotations":
		return pod.Annotations[key], true
	}
	value = map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
		"status.podIP": pod.Status.PodIP, "status.hostIP": pod.Status.HostIP,
	}[name]
	return value, value != ""
}

var variable = regexp.MustCompile(`\$\$|\$\([\w.-]+\)`)

// expand replaces known variables as the kubelet does, for which $$ is a dollar sign.
func (e *Etcd) expand(s string) string {
	return variable.ReplaceAllStringFunc(s, func(ref string) string {
		if value, ok := e.env[strings.Trim(ref, "$()")]; ok && len(value) < maxValue {
			return value
		}
		return strings.Replace(ref, "$$", "$", 1)
	})
}

// known reports whether nothing in value is left for a shell to fill in.
func known(value string) bool { return !strings.ContainsAny(value, "$`") }
