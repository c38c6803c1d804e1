// Package etcdpod reads etcd's settings and files out of a pod's spec, without entering the pod.
package etcdpod

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/mounts"
)

// Etcd is the container of a pod that runs etcd.
type Etcd struct {
	pod       *corev1.Pod
	container *corev1.Container
	objects   *mounts.Reader
	env       map[string]string
	command   string // the command and arguments, which are often a shell script
}

// Find returns the first container that has any of etcd's peer settings, or nil.
func Find(ctx context.Context, objects *mounts.Reader, pod *corev1.Pod) *Etcd {
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		e := &Etcd{pod: pod, container: c, objects: objects, command: strings.Join(slices.Concat(c.Command, c.Args), " ")}
		e.readEnv(ctx)
		if slices.ContainsFunc([]string{"peer-cert-file", "initial-advertise-peer-urls", "listen-peer-urls"},
			func(flag string) bool { return e.Setting(flag) != "" }) {
			return e
		}
	}
	return nil
}

// readEnv collects the variables whose values can be known. It reads no Secret for them.
func (e *Etcd) readEnv(ctx context.Context) {
	e.env = map[string]string{}
	if spec := e.pod.Spec; !spec.HostNetwork && !ptr.Deref(spec.SetHostnameAsFQDN, false) {
		hostname := cmp.Or(spec.Hostname, e.pod.Name)
		e.env["HOSTNAME"], e.env["hostname"] = hostname, hostname // the second for $(hostname)
	}
	configMap := func(name string) map[string][]byte {
		data, _ := e.objects.Data(ctx, mounts.ConfigMap, name) // what stays unknown is reported where it is needed
		return data
	}
	for _, from := range e.container.EnvFrom {
		if from.ConfigMapRef != nil {
			for key, value := range configMap(from.ConfigMapRef.Name) {
				e.env[from.Prefix+key] = string(value)
			}
		}
	}
	fields := map[string]string{
		"metadata.name": e.pod.Name, "metadata.namespace": e.pod.Namespace, "spec.nodeName": e.pod.Spec.NodeName,
		"status.podIP": e.pod.Status.PodIP, "status.hostIP": e.pod.Status.HostIP,
	}
	for _, v := range e.container.Env {
		var value string
		switch from := v.ValueFrom; {
		case from == nil:
			value = e.expand(v.Value)
		case from.FieldRef != nil:
			value = fields[from.FieldRef.FieldPath]
		case from.ConfigMapKeyRef != nil:
			value = string(configMap(from.ConfigMapKeyRef.Name)[from.ConfigMapKeyRef.Key])
		}
		if e.env[v.Name] = value; value == "" {
			delete(e.env, v.Name)
		}
	}
}

var variable = regexp.MustCompile(`\$\((\w+)\)|\$\{(\w+)\}|\$(\w+)`)

// expand replaces known variables, written as Kubernetes or a shell would have them.
func (e *Etcd) expand(s string) string {
	return variable.ReplaceAllStringFunc(s, func(ref string) string {
		return cmp.Or(e.env[strings.Trim(ref, "$(){}")], ref)
	})
}

func envName(flag string) string {
	return "ETCD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Setting returns the value of a flag, or else of its environment variable. Variables in it whose
// values are unknown stay as they are.
func (e *Etcd) Setting(flag string) string {
	pattern := regexp.MustCompile(`(?:^|[\s"'])(?:--?` + flag + `(?:=|[\s\\]+)|` + envName(flag) + `=)([^\s;\\]+)`)
	matches := pattern.FindAllStringSubmatch(e.command, -1)
	if matches == nil {
		return e.env[envName(flag)]
	}
	return e.expand(strings.NewReplacer(`"`, "", `'`, "").Replace(matches[len(matches)-1][1]))
}

// SkipsSANCheck reports whether etcd is told not to compare a peer's address with its certificate.
func (e *Etcd) SkipsSANCheck() bool {
	for _, flag := range []string{"peer-skip-client-san-verification", "experimental-peer-skip-client-san-verification"} {
		bare := regexp.MustCompile(`(?:^|[\s"'])--?` + flag + `(?:$|[\s"';])`)
		if on, _ := strconv.ParseBool(e.Setting(flag)); on || bare.MatchString(e.command) {
			return true
		}
	}
	return false
}

// Host returns the host of the first https URL in a setting, or "" if that cannot be told.
func (e *Etcd) Host(flag string) string {
	for raw := range strings.SplitSeq(e.Setting(flag), ",") {
		if u, err := url.Parse(raw); err == nil && u.Scheme == "https" && !strings.Contains(raw, "$") {
			return u.Hostname()
		}
	}
	return ""
}
