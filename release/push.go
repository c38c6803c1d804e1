package main

import (
	"context"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// push publishes the image, and then the chart that names it, unless chartRepository is "none".
func (b build) push(ctx context.Context, image name.Tag, chartRepository string, binaries []string, out io.Writer) error {
	options := []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
	chartTag, err := b.chartTag(chartRepository, image)
	if err != nil {
		return err
	}
	index, err := b.index(binaries)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(image, index, options...); err != nil {
		return fmt.Errorf("pushing %s: %w", image, err)
	}
	fmt.Fprintf(out, "Pushed %[1]s. To install it by its digest, which no node can have an older image for:\nkubectl podptr install --image %[1]s@%[2]s\n", image, digest)
	if chartRepository == "none" {
		return nil
	}

	chart, err := b.chart(image)
	if err != nil {
		return err
	}
	if err := chart.push(chartTag, options...); err != nil {
		return fmt.Errorf("the image is pushed, but not the chart %s; name another repository with CHART=, or leave it out with CHART=none: %w", chartTag, err)
	}
	_, err = fmt.Fprintf(out, "\nPushed the standalone's chart, which names that image. Give Helm this, with your values (docs/helm.md):\noci://%s --version %s --set image.digest=%s\n",
		chartTag.Context(), chartTag.TagStr(), digest)
	return err
}
