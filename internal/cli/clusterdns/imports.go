package clusterdns

import (
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/mounts"
)

// WholeCorefile returns the replica's Corefile with the files that it imports from ConfigMaps and
// Secrets. The reader must be for the replica's namespace.
func (r Replica) WholeCorefile(ctx context.Context, reader *mounts.Reader) (*corefile.Whole, error) {
	pod := &r.Pod.Spec
	config, err := FindConfig(pod)
	if err != nil {
		return nil, err
	}
	container := &pod.Containers[config.Container]
	text, _, err := reader.ReadFile(ctx, pod, container, corefilePath(container))
	if err != nil {
		return nil, err
	}
	return corefile.ParseWhole(string(text), r.DNSPort, func(pattern string) ([]corefile.Part, error) {
		files, err := reader.Glob(ctx, pod, container, besideCorefile(container, pattern))
		if err != nil {
			return nil, err
		}
		var parts []corefile.Part
		for _, file := range files {
			text, source, err := reader.ReadFile(ctx, pod, container, file)
			if err != nil {
				return nil, err
			}
			parts = append(parts, corefile.Part{Text: string(text), Origin: source.String()})
		}
		return parts, nil
	})
}

func corefilePath(c *corev1.Container) string { return confFlag(slices.Concat(c.Command, c.Args)) }

// besideCorefile resolves the path of an import, as CoreDNS does.
func besideCorefile(c *corev1.Container, file string) string {
	if path.IsAbs(file) {
		return file
	}
	return path.Join(path.Dir(corefilePath(c)), file)
}

// CustomFile returns the key of a ConfigMap from which the server would import server blocks, as coredns-custom on AKS and k3s.
func (s *Server) CustomFile() (mounts.Source, bool) {
	o := s.Representative()
	if o == nil || o.Corefile == nil {
		return mounts.Source{}, false
	}
	for _, pattern := range o.Corefile.BlockImports() {
		if !strings.Contains(path.Base(pattern), "*") {
			continue
		}
		file := besideCorefile(o.Container(), strings.Replace(pattern, "*", StandaloneName, 1))
		for _, source := range mounts.Sources(&o.Pod.Spec, o.Container(), file) {
			if source.Kind == mounts.ConfigMap && source.Name != o.Config.ConfigMap {
				return source, true
			}
		}
	}
	return mounts.Source{}, false
}
