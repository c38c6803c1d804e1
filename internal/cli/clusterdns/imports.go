package clusterdns

import (
	"context"
	"path"
	"slices"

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
	name := confFlag(slices.Concat(container.Command, container.Args))
	text, _, err := reader.ReadFile(ctx, pod, container, name)
	if err != nil {
		return nil, err
	}
	return corefile.ParseWhole(string(text), r.DNSPort, func(pattern string) ([]corefile.Part, error) {
		if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(name), pattern)
		}
		files, err := reader.Glob(ctx, pod, container, pattern)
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
