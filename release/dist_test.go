package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// krew runs Krew, which keeps its files under root, and asks nobody about upgrades.
func krew(t *testing.T, root string, env []string, args ...string) {
	t.Helper()
	command(t, root, append(env, "KREW_ROOT="+root, "KREW_NO_UPGRADE_CHECK=1"), append([]string{"krew"}, args...)...)
}

// TestMakeDist builds for this machine alone, since each further platform takes minutes.
func TestMakeDist(t *testing.T) {
	source, tag := snapshot(t)
	platform := runtime.GOOS + "-" + runtime.GOARCH
	command(t, source, nil, "make", "dist", "IMAGE=registry.example.org/dns/podptr", "IMAGE_ARCHS="+runtime.GOARCH, "KUBECTL_PLATFORMS="+platform)
	dist := filepath.Join(source, "dist")

	t.Run("every file has its checksum", func(t *testing.T) {
		checked := command(t, dist, nil, "sha256sum", "--check", "--strict", "SHA256SUMS")
		if got, want := strings.Count(checked, ": OK"), len(must(os.ReadDir(dist)))-1; got != want {
			t.Errorf("%d of %d files are listed:\n%s", got, want, checked)
		}
	})
	t.Run("every archive has the licence", func(t *testing.T) {
		want := strings.TrimSpace(string(must(os.ReadFile("../LICENSE"))))
		for archive, file := range map[string]string{
			"coredns-linux-" + runtime.GOARCH + ".tar.gz": "LICENSE",
			"kubectl-podptr-" + platform + ".tar.gz":      "LICENSE",
			"podptr-" + tag[1:] + ".tgz":                  "podptr/LICENSE",
		} {
			if command(t, dist, nil, "tar", "-xzOf", archive, file) != want {
				t.Errorf("%s has another %s", archive, file)
			}
		}
	})
	t.Run("the packaged chart is deploy/chart with the image", func(t *testing.T) {
		const all = "--set=admissionPolicy.enabled=true,prometheus.prometheusrule.enabled=true,grafana.dashboard.enabled=true"
		got := render(t, filepath.Join(dist, "podptr-"+tag[1:]+".tgz"), all)
		want := render(t, filepath.Join(source, chartDir), all, "--set=image.repository=registry.example.org/dns/podptr")
		if got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	})
	t.Run("Krew installs the plugin", func(t *testing.T) {
		root := t.TempDir()
		krew(t, root, nil, "install", "--manifest="+filepath.Join(dist, "podptr.yaml"), "--archive="+filepath.Join(dist, "kubectl-podptr-"+platform+".tar.gz"))
		if got := command(t, root, nil, "bin/kubectl-podptr", "version"); got != tag {
			t.Errorf("kubectl-podptr version = %q, want %q", got, tag)
		}

		var manifest krewPlugin
		if err := yaml.Unmarshal(must(os.ReadFile(filepath.Join(dist, "podptr.yaml"))), &manifest); err != nil {
			t.Fatal(err)
		}
		_, step, _ := strings.Cut(manifest.Spec.Caveats, "\n")
		env := []string{"KREW_ROOT=" + root, "PATH=" + filepath.Join(root, "bin") + ":" + os.Getenv("PATH")}
		if got := command(t, root, env, "sh", "-ec", step+completionScript+" vers"); !strings.Contains(got, "version\t") {
			t.Errorf("after the step in the caveats, completion gives %q", got)
		}
	})
}

func TestKrewDownloadsEachPlatformsArchive(t *testing.T) {
	dist := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(dist)))
	defer server.Close()
	programs := []program{{"kubectl-podptr", "linux", "amd64", ""}, {"kubectl-podptr", "linux", "arm64", ""}, {"kubectl-podptr", "darwin", "arm64", ""}, {"kubectl-podptr", "windows", "amd64", ".exe"}}
	args := []string{"-version", "v1.2.3", "-image", "example.org/podptr", "-url", server.URL + "/", "-dist", dist}
	for _, p := range programs {
		file := filepath.Join(dist, p.command+"-"+p.os+"-"+p.arch+p.extension)
		write(t, file, p.os+p.arch)
		args = append(args, file)
	}
	if err := run(t.Context(), args, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, p := range programs {
		root := t.TempDir()
		krew(t, root, []string{"KREW_OS=" + p.os, "KREW_ARCH=" + p.arch}, "install", "--manifest="+filepath.Join(dist, "podptr.yaml"))
		if got := string(must(os.ReadFile(filepath.Join(root, "bin", "kubectl-podptr"+p.extension)))); got != p.os+p.arch {
			t.Errorf("%s/%s got the program for %s", p.os, p.arch, got)
		}
	}
}
