package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// startRegistry returns the address of an empty registry, which denies the repositories under closed/.
func startRegistry(t *testing.T) string {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v2/closed/") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// render runs "helm template" on a chart, with Helm's files out of the user's home.
func render(t *testing.T, chart ...string) string {
	t.Helper()
	home := t.TempDir()
	return command(t, home, []string{"HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home},
		append([]string{"helm", "template", "podptr", "--set=clusterDNS=none", "--plain-http"}, chart...)...)
}

func TestPush(t *testing.T) {
	host := startRegistry(t)
	image := host + "/dns/podptr:nightly"
	args := []string{"-version", "v1.2.3-podptr.4", "-image", image, "-push", smallProgram(t, "linux", "amd64"), smallProgram(t, "linux", "arm64")}

	var first, second strings.Builder
	if err := errors.Join(run(t.Context(), args, &first), run(t.Context(), args, &second)); err != nil {
		t.Fatal(err)
	}
	ref := must(name.NewTag(image))
	index := must(remote.Index(ref))
	if err := validate.Index(index); err != nil {
		t.Error(err)
	}
	pinned := image + "@" + must(index.Digest()).String()
	if want := "\nkubectl podptr install --image " + pinned + "\n"; !strings.Contains(first.String(), want) || second.String() != first.String() {
		t.Errorf("two pushes printed %q and %q, want %q", &first, &second, want)
	}
	for arch, want := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		_, program := extract(t, must(remote.Image(ref, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))), "coredns")
		if got := must(elf.NewFile(bytes.NewReader(program))).Machine; got != want {
			t.Errorf("linux/%s holds a program for %s", arch, got)
		}
	}

	lines := slices.Collect(strings.Lines(first.String()))
	chart := strings.Fields(lines[len(lines)-1])
	if want := "oci://" + host + "/dns/charts/podptr"; chart[0] != want {
		t.Errorf("the chart is at %s, want %s", chart[0], want)
	}
	if manifests := render(t, chart...); !strings.Contains(manifests, `image: "`+pinned+`"`) {
		t.Errorf("the chart does not name %s:\n%s", pinned, manifests)
	}
}

func TestWhereTheChartGoes(t *testing.T) {
	program := smallProgram(t, "linux", "amd64")
	for _, tc := range []struct {
		name, chart, wantErr string
		want                 []string
	}{
		{"named", "oci://HOST/podptr-chart", "", []string{"podptr", "podptr-chart"}},
		{"nowhere", "none", "", []string{"podptr"}},
		{"denied", "HOST/closed/podptr", "the image is pushed, but not the chart", []string{"podptr"}},
		{"with a tag", "HOST/chart:1", "without a tag", nil},
		{"over the image", "HOST/podptr", "the image's repository", nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			host := startRegistry(t)
			err := run(t.Context(), []string{"-version", "v1.2.3", "-image", host + "/podptr", "-chart", strings.Replace(tc.chart, "HOST", host, 1), "-push", program}, io.Discard)
			if (err == nil) != (tc.wantErr == "") || err != nil && !strings.Contains(err.Error(), tc.wantErr) {
				t.Errorf("got error %v, want %q", err, tc.wantErr)
			}
			got := must(remote.Catalog(t.Context(), must(name.NewRegistry(host))))
			if slices.Sort(got); !slices.Equal(got, tc.want) {
				t.Errorf("the registry has %q, want %q", got, tc.want)
			}
		})
	}
}
