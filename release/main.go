// Command release packs CoreDNS binaries into a container image, without a
// container engine. "make image" and "make push" run it.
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

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var b build
	flags := flag.NewFlagSet("release", flag.ContinueOnError)
	image := flags.String("image", "", "the image's `name`; its tag defaults to -version")
	archive := flags.String("o", "", "write the image of one binary to this `file`")
	push := flags.Bool("push", false, "publish the images of all the binaries under one name")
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
	case *push && *archive == "" && flags.NArg() > 0:
		return b.push(ctx, tag, flags.Args(), out)
	case !*push && *archive != "" && flags.NArg() == 1:
		return b.save(tag, flags.Arg(0), *archive, out)
	}
	return errors.New("give -o FILE with one binary, or -push with one or more")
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

func (b build) push(ctx context.Context, tag name.Tag, binaries []string, out io.Writer) error {
	index, err := b.index(binaries)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	_, err = fmt.Fprintf(out, "Pushed %[1]s. To install it by its digest, which no node can have an older image for:\nkubectl podptr install --image %[1]s@%[2]s\n", tag, digest)
	return err
}
