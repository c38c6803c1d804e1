// Command release packs binaries into a container image and archives, and packages the chart, without
// a container engine or Helm. "make image", "make push" and "make dist" run it from its own directory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	b := build{source: os.DirFS("..")}
	flags := flag.NewFlagSet("release", flag.ContinueOnError)
	image := flags.String("image", "", "the image's `name`; its tag defaults to -version")
	archive := flags.String("o", "", "write the image of one binary to this `file`")
	push := flags.Bool("push", false, "publish the images of all the binaries under one name, and the chart")
	chartRepository := flags.String("chart", "", "the `repository` that -push gives the chart, or \"none\"; the default is charts/podptr beside the image")
	dist := flags.String("dist", "", "write archives of the binaries, the Krew manifest and the chart to this `directory`")
	url := flags.String("url", "", "where the files of -dist will be served, for the Krew manifest")
	created := flags.Int64("created", 0, "the image's date, in `seconds` since 1970")
	flags.StringVar(&b.version, "version", "", "the release's `tag`")
	flags.StringVar(&b.revision, "revision", "", "the Git `commit`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	b.created = time.Unix(*created, 0).UTC()

	tag, err := parseTag(*image, b.version)
	switch {
	case err != nil:
		return err
	case *push && flags.NArg() > 0:
		return b.push(ctx, tag, *chartRepository, flags.Args(), out)
	case *dist != "" && flags.NArg() > 0:
		return b.dist(tag, flags.Args(), *dist, *url)
	case *archive != "" && flags.NArg() == 1:
		return b.save(tag, flags.Arg(0), *archive, out)
	}
	return errors.New("give -o FILE with one binary, or -push or -dist DIRECTORY with one or more")
}

func parseTag(image, version string) (name.Tag, error) {
	if strings.Contains(image, "@") {
		return name.Tag{}, fmt.Errorf("image %q: a digest follows from the build; give a name, with or without a tag", image)
	}
	if !strings.Contains(path.Base(image), ":") {
		image += ":" + version
	}
	tag, err := name.NewTag(image)
	if err != nil {
		return name.Tag{}, fmt.Errorf("image %q: %w", image, err)
	}
	return tag, nil
}

// save writes the format of "docker save", which containerd and kind read too.
func (b build) save(tag name.Tag, binary, file string, out io.Writer) error {
	img, err := b.image(binary)
	if err != nil {
		return err
	}
	id, err := img.ConfigName()
	if err != nil {
		return err
	}
	partial := file + ".partial"
	defer os.Remove(partial)
	if err := tarball.WriteToFile(partial, tag, img); err != nil {
		return err
	}
	if err := os.Rename(partial, file); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Wrote %s to %s\nImage ID %s\n", tag, file, id)
	return err
}
