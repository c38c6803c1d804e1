package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	module        = "github.com/podptr/podptr"
	pluginLine    = "podptr:" + module
	oldestCoreDNS = "1.14.7"
)

// snapshot commits the working tree to a new repository, under the release's tag.
func snapshot(t *testing.T) (dir, tag string) {
	t.Helper()
	dir = t.TempDir()
	for file := range strings.SplitSeq(command(t, "..", nil, "git", "ls-files", "--cached", "--others", "--exclude-standard"), "\n") {
		content, err := os.ReadFile(filepath.Join("..", file))
		if errors.Is(err, fs.ErrNotExist) {
			continue // deleted, and not yet committed
		}
		write(t, filepath.Join(dir, file), string(must(content, err)))
	}
	tag = command(t, dir, nil, "make", "--silent", "--no-print-directory", "tag")
	env := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}
	command(t, dir, env, "git", "init", "--quiet")
	command(t, dir, env, "git", "add", ".")
	command(t, dir, env, "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--quiet", "--message=snapshot")
	command(t, dir, env, "git", "tag", tag)
	return dir, tag
}

// TestFromGit builds as someone without a checkout does, with Git fetching the
// module's URL from a snapshot.
func TestFromGit(t *testing.T) {
	source, tag := snapshot(t)
	goenv := func(name string) string { return command(t, ".", nil, "go", "env", name) }
	env := []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + source + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPRIVATE=" + module, "GOWORK=off",
		// The snapshot must not stay in the real module cache under a release's name.
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -buildvcs=false -trimpath",
		"GOPROXY=file://" + goenv("GOMODCACHE") + "/cache/download," + goenv("GOPROXY"),
	}

	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		for _, c := range []string{"coredns", "kubectl-podptr"} {
			command(t, bin, append(env, "GOBIN="+bin), "go", "install", module+"/cmd/"+c+"@"+tag)
		}
		if got := command(t, bin, nil, "./kubectl-podptr", "version"); got != tag {
			t.Errorf("kubectl-podptr version = %q, want %q", got, tag)
		}
		checkAnswers(t, filepath.Join(bin, "coredns"), "CoreDNS-"+tag[1:])
	})

	manual := string(must(os.ReadFile("../docs/building.md")))
	current, _, _ := strings.Cut(tag[1:], "-")
	for _, version := range []string{current, oldestCoreDNS} {
		t.Run("plugin.cfg "+version, func(t *testing.T) {
			if !strings.Contains(manual, version) || !strings.Contains(manual, pluginLine+"\ncache:cache\n") {
				t.Errorf("docs/building.md does not give CoreDNS %s and the line %s before cache", version, pluginLine)
			}
			dir, coredns := t.TempDir(), "github.com/coredns/coredns@v"+version
			command(t, dir, nil, "go", "mod", "download", coredns)
			if err := os.CopyFS(dir, os.DirFS(filepath.Join(goenv("GOMODCACHE"), coredns))); err != nil {
				t.Fatal(err)
			}
			cfg := filepath.Join(dir, "plugin.cfg")
			write(t, cfg, strings.Replace(string(must(os.ReadFile(cfg))), "\ncache:cache\n", "\n"+pluginLine+"\ncache:cache\n", 1))
			command(t, dir, env, "go", "get", module+"@"+tag)
			command(t, dir, env, "go", "generate", "coredns.go")
			command(t, dir, env, "go", "get")
			command(t, dir, env, "go", "build")
			checkAnswers(t, filepath.Join(dir, "coredns"), "CoreDNS-"+version)
		})
	}
}

// oneMember is an API server that knows one pod behind a headless Service, and cannot stream lists.
func oneMember(w http.ResponseWriter, r *http.Request) {
	const list = `{"apiVersion": "v1", "kind": "%sList", "metadata": {"resourceVersion": "1"}, "items": [%s]}`
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.FormValue("sendInitialEvents") != "":
		w.WriteHeader(http.StatusUnprocessableEntity)
	case r.FormValue("watch") != "":
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case path.Base(r.URL.Path) == "pods":
		fmt.Fprintf(w, list, "Pod", `{"metadata": {"name": "etcd-0", "namespace": "db", "uid": "1", "labels": {"app": "etcd"}},
			"spec": {"hostname": "etcd-0", "subdomain": "etcd"}, "status": {"phase": "Running", "podIPs": [{"ip": "10.244.0.3"}]}}`)
	default:
		fmt.Fprintf(w, list, "Service", `{"metadata": {"name": "etcd", "namespace": "db", "uid": "2"},
			"spec": {"clusterIP": "None", "clusterIPs": ["None"], "selector": {"app": "etcd"}}}`)
	}
}

// checkAnswers starts a CoreDNS, which must be of the given version and name the member.
func checkAnswers(t *testing.T, coredns, version string) {
	t.Helper()
	if got := command(t, ".", nil, coredns, "-version"); !strings.HasPrefix(got, version+"\n") {
		t.Errorf("-version printed %q, want %s", got, version)
	}
	api := httptest.NewServer(http.HandlerFunc(oneMember))
	defer api.Close()
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	addr := free.Addr().(*net.TCPAddr)
	free.Close()

	dir := t.TempDir()
	write(t, filepath.Join(dir, "kubeconfig"), fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"clusters": [{"name": "c", "cluster": {"server": %q}}], "contexts": [{"name": "c", "context": {"cluster": "c"}}]}`, api.URL))
	write(t, filepath.Join(dir, "Corefile"), fmt.Sprintf(".:%d {\nbind 127.0.0.1\ncache\npodptr {\nkubeconfig kubeconfig\n}\n}\n", addr.Port))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var output strings.Builder
	server := exec.CommandContext(ctx, coredns)
	server.Dir, server.Stdout, server.Stderr = dir, &output, &output
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}

	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr.String())
	}}
	var names []string
	for len(names) == 0 && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
		names, _ = resolver.LookupAddr(ctx, "10.244.0.3") // fails until the server has synced
	}
	cancel()
	_ = server.Wait() // reports the kill
	if want := []string{"etcd-0.etcd.db.svc.cluster.local."}; !slices.Equal(names, want) || strings.Contains(output.String(), "[WARNING] plugin/podptr") {
		t.Errorf("got PTRs %q, want %q and no warning; CoreDNS logged:\n%s", names, want, &output)
	}
}
