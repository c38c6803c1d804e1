package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"sigs.k8s.io/yaml"
)

// The chart is packed and pushed here, and not by Helm, so that a release needs only Go, and one commit gives one digest.

const (
	chartName = "podptr"
	chartDir  = "deploy/chart"

	chartConfigType  types.MediaType = "application/vnd.cncf.helm.config.v1+json"
	chartContentType types.MediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// A chart is a packaged Helm chart.
type chart struct {
	metadata []byte // Chart.yaml, as JSON
	archive  []byte
}

// chartVersion is the release's tag as SemVer, which has no "v".
func (b build) chartVersion() string { return strings.TrimPrefix(b.version, "v") }

// chart packages the chart, with image as its default.
func (b build) chart(image name.Tag) (c chart, err error) {
	licence, err := fs.ReadFile(b.source, "LICENSE")
	if err != nil {
		return c, err
	}
	entries := []entry{{path.Join(chartName, "LICENSE"), 0o644, licence}}
	err = fs.WalkDir(b.source, chartDir, func(file string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		content, err := fs.ReadFile(b.source, file)
		if err != nil {
			return err
		}
		file = strings.TrimPrefix(file, chartDir+"/")
		switch file {
		case "values.yaml":
			content = setKey(content, "  repository", image.Context().Name())
		case "Chart.yaml":
			content = setKey(setKey(content, "version", b.chartVersion()), "appVersion", image.TagStr())
			c.metadata, err = yaml.YAMLToJSON(content)
		}
		entries = append(entries, entry{path.Join(chartName, file), 0o644, content})
		return err
	})
	if err != nil {
		return c, err
	}
	c.archive, err = b.archive(entries...)
	return c, err
}

// setKey replaces the value on a line of YAML, and keeps the comments that "helm show values" prints.
func setKey(text []byte, indentedKey, value string) []byte {
	line := regexp.MustCompile("(?m)^" + indentedKey + ": .*$")
	return line.ReplaceAllLiteral(text, fmt.Appendf(nil, "%s: %q", indentedKey, value))
}

// chartTag says where the chart goes: to repository, or else to charts/podptr beside the image.
func (b build) chartTag(repository string, image name.Tag) (name.Tag, error) {
	if repository == "" {
		repository = path.Join(path.Dir(image.Context().Name()), "charts", chartName)
	}
	repo, err := name.NewRepository(strings.TrimPrefix(repository, "oci://"))
	if err != nil {
		return name.Tag{}, fmt.Errorf("chart %q: want a repository without a tag, such as registry.example.org/charts/podptr: %w", repository, err)
	}
	if repo.Name() == image.Context().Name() {
		return name.Tag{}, fmt.Errorf("chart %q: that is the image's repository; give the chart one of its own", repository)
	}
	return repo.Tag(b.chartVersion()), nil
}

// push stores the chart as "helm push" does.
func (c chart) push(tag name.Tag, options ...remote.Option) error {
	var blobs []v1.Descriptor
	for _, blob := range []v1.Layer{static.NewLayer(c.metadata, chartConfigType), static.NewLayer(c.archive, chartContentType)} {
		if err := remote.WriteLayer(tag.Context(), blob, options...); err != nil {
			return err
		}
		descriptor, err := partial.Descriptor(blob)
		if err != nil {
			return err
		}
		blobs = append(blobs, *descriptor)
	}
	manifest, err := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: blobs[0], Layers: blobs[1:]})
	if err != nil {
		return err
	}
	return remote.Put(tag, ociManifest(manifest), options...)
}

// An ociManifest is a manifest in the form that remote.Put takes.
type ociManifest []byte

func (m ociManifest) RawManifest() ([]byte, error)      { return m, nil }
func (ociManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
