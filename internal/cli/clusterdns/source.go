package clusterdns

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/mounts"
)

// A Source is the configuration of a CoreDNS pod or pod template, as its ConfigMaps have it now.
type Source struct {
	Config // zero if the Corefile is not from a ConfigMap
	Spec   *corev1.PodSpec
	Port   int // on which it serves DNS
	Object *corev1.ConfigMap
	// Corefile is nil if Err says why it could not be read.
	Corefile *corefile.File
	Err      error
	// Expanded is the Corefile with the files that it imports. If it is nil, ExpandErr says why.
	Expanded  *corefile.Expanded
	ExpandErr error

	unparsable bool
}

// ReadSource follows a pod behind svc to its Corefile, and leaves out the imports.
func ReadSource(ctx context.Context, client kubernetes.Interface, svc *corev1.Service, pod *corev1.PodSpec) *Source {
	return newSource(svc, pod, func(name string) (*corev1.ConfigMap, error) { return getConfigMap(ctx, client, svc.Namespace, name) })
}

func newSource(svc *corev1.Service, pod *corev1.PodSpec, get func(configMap string) (*corev1.ConfigMap, error)) *Source {
	s := &Source{Spec: pod, Port: DNSPort(svc, pod)}
	config, cm, err := readConfig(pod, get)
	if s.Config, s.Err = config, err; err == nil {
		s.Object = cm
		s.Corefile, s.Err = config.Parse(cm, s.Port)
		s.unparsable = s.Err != nil && !errors.As(s.Err, new(corefile.DomainError))
	}
	return s
}

// A sourceReader reads the sources of one Service's pods, with their imports. It fetches each Corefile once, so that all pods are judged by the same text.
type sourceReader struct {
	loader     *loader
	service    *corev1.Service
	files      *mounts.Reader
	configMaps map[string]Part[*corev1.ConfigMap]
}

func newSourceReader(l *loader, svc *corev1.Service) *sourceReader {
	return &sourceReader{l, svc, mounts.NewReader(l.cluster.Client.CoreV1(), svc.Namespace), map[string]Part[*corev1.ConfigMap]{}}
}

func (r *sourceReader) read(ctx context.Context, pod *corev1.PodSpec) *Source {
	source := newSource(r.service, pod, func(name string) (*corev1.ConfigMap, error) {
		if _, fetched := r.configMaps[name]; !fetched {
			cm, err := getConfigMap(ctx, r.loader.cluster.Client, r.service.Namespace, name)
			r.configMaps[name] = partOf(r.loader, cm, err)
		}
		return r.configMaps[name].Value(), r.configMaps[name].Why()
	})
	source.readImports(ctx, r.files)
	for _, err := range source.errs() {
		r.loader.note(err)
	}
	return source
}

// errs returns why the Corefile, or any file that it imports, was not read.
func (s *Source) errs() []error {
	if s.Expanded == nil {
		return []error{s.ExpandErr}
	}
	return s.Expanded.Unread
}

// Unknown reports whether the Corefile's ConfigMap may well exist, but could not be read.
func (s *Source) Unknown() bool {
	return errors.As(s.Err, new(*kube.ReadError)) && !apierrors.IsNotFound(s.Err)
}

// Parse reads the Corefile in cm, as cluster DNS on the given port.
func (c Config) Parse(cm *corev1.ConfigMap, port int) (*corefile.File, error) {
	text, ok := cm.Data[c.Key]
	if !ok {
		return nil, fmt.Errorf("ConfigMap %s/%s has no key %q", cm.Namespace, cm.Name, c.Key)
	}
	f, err := corefile.Parse(text, port)
	if err != nil {
		return nil, fmt.Errorf("the Corefile in ConfigMap %s/%s: %w", cm.Namespace, cm.Name, err)
	}
	return f, nil
}

// Broken reports whether Err would keep CoreDNS from starting too.
func (s *Source) Broken() bool { return s.unparsable || apierrors.IsNotFound(s.Err) }

// Container returns the one that runs CoreDNS.
func (s *Source) Container() *corev1.Container { return &s.Spec.Containers[s.Config.Container] }

// EditedAt returns when the ConfigMap was last written, or the zero Time if that is unknown.
func (s *Source) EditedAt() (latest time.Time) {
	for _, entry := range s.Object.ManagedFields {
		if entry.Time != nil && entry.Time.After(latest) {
			latest = entry.Time.Time
		}
	}
	return latest
}

// readImports sets Expanded, from ConfigMaps and Secrets. The reader must be for the pod's namespace.
func (s *Source) readImports(ctx context.Context, files *mounts.Reader) {
	if s.Object == nil {
		s.ExpandErr = s.Err
		return
	}
	s.Expanded, s.ExpandErr = corefile.Expand(s.Object.Data[s.Key], s.Port, func(pattern string) ([]corefile.Part, error) {
		paths, err := files.Glob(ctx, s.Spec, s.Container(), s.besideCorefile(pattern))
		if err != nil {
			return nil, err
		}
		var parts []corefile.Part
		for _, file := range paths {
			text, origin, err := files.ReadFile(ctx, s.Spec, s.Container(), file)
			if err != nil {
				return nil, err
			}
			parts = append(parts, corefile.Part{Text: string(text), Origin: origin.String()})
		}
		return parts, nil
	})
}

func corefilePath(c *corev1.Container) string { return confFlag(slices.Concat(c.Command, c.Args)) }

// besideCorefile resolves the path of an import, as CoreDNS does.
func (s *Source) besideCorefile(file string) string {
	if path.IsAbs(file) {
		return file
	}
	return path.Join(path.Dir(corefilePath(s.Container())), file)
}

// A CustomFile is podptr's key in a ConfigMap from which a server imports server blocks, as coredns-custom on AKS and k3s.
type CustomFile struct {
	mounts.Entry
	ConfigMapExists bool
}

// findCustomFile returns nil if the Corefile imports no such ConfigMap.
func (s *Source) findCustomFile(ctx context.Context, files *mounts.Reader) *CustomFile {
	if s == nil || s.Corefile == nil {
		return nil
	}
	for _, pattern := range s.Corefile.BlockImports() {
		if !strings.Contains(path.Base(pattern), "*") {
			continue
		}
		for _, origin := range mounts.Entries(s.Spec, s.Container(), s.besideCorefile(strings.Replace(pattern, "*", StandaloneName, 1))) {
			if origin.Kind == mounts.ConfigMap && origin.Name != s.ConfigMap {
				_, err := files.Data(ctx, origin.Kind, origin.Name)
				return &CustomFile{origin, !apierrors.IsNotFound(err)}
			}
		}
	}
	return nil
}
