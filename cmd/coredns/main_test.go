package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/podptr/podptr/internal/version"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/coremain"
)

const runMain = "PODPTR_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	m.Run()
}

// coredns is this test binary in the role of the command, with nothing that leads to a real cluster.
func coredns(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = []string{runMain + "=1"}
	return cmd
}

func TestPodptrIsDirectlyBeforeCache(t *testing.T) {
	got, err := withPodptr(dnsserver.Directives)
	at := slices.Index(got, "podptr")
	if err != nil || at < 1 || got[at-1] != "acl" || got[at+1] != "cache" {
		t.Fatalf("got %v, %v", got, err)
	}
	if !slices.Equal(slices.Delete(got, at, at+1), dnsserver.Directives) {
		t.Errorf("CoreDNS's own order has changed: %v", got)
	}
	if _, err := withPodptr([]string{"forward"}); err == nil {
		t.Error("no error without cache")
	}
}

func TestVersionNamesBoth(t *testing.T) {
	out, err := coredns(t, "-version").Output()
	if want := "CoreDNS-" + coremain.CoreVersion + "-podptr."; err != nil || !strings.HasPrefix(string(out), want) || !strings.Contains(string(out), version.Tag) {
		t.Errorf("got %q, %v; want %s and %s", out, err, want, version.Tag)
	}
}

func TestEveryPluginIsCompiledIn(t *testing.T) {
	out, err := coredns(t, "-plugins").Output()
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.Fields(strings.ReplaceAll(string(out), "dns.", ""))
	for _, name := range append([]string{"podptr"}, dnsserver.Directives...) {
		if !slices.Contains(listed, name) {
			t.Errorf("%s is missing from %v", name, listed)
		}
	}
}
