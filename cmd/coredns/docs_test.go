package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/coredns/caddy/caddyfile"

	"github.com/podptr/podptr/internal/testing/fakeapi"
)

var corefileBlock = regexp.MustCompile("(?s)```corefile\n(.*?)```")

func TestEveryCorefileInTheDocsStarts(t *testing.T) {
	kubeconfig := emptyCluster(t)

	pages, found := []string{"../../README.md"}, 0
	for _, pattern := range []string{"../../docs/*.md", "../../*/*/README.md"} {
		more, _ := filepath.Glob(pattern)
		pages = append(pages, more...)
	}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range corefileBlock.FindAllSubmatch(text, -1) {
			found++
			t.Run(filepath.Base(page), func(t *testing.T) { start(t, onLoopback(t, string(block[1]), kubeconfig)) })
		}
	}
	if found == 0 {
		t.Error("found no Corefile")
	}
}

// emptyCluster returns the kubeconfig of an API server without objects.
func emptyCluster(t *testing.T) string { return kubeconfigOf(t, fakeapi.New()) }

// kubeconfigOf serves api until the test ends.
func kubeconfigOf(t *testing.T, api http.Handler) string {
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	return write(t, fmt.Sprintf(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL))
}

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// onLoopback points a Corefile's ports, upstreams and API server at this machine, and changes nothing else.
func onLoopback(t *testing.T, corefile, kubeconfig string) string {
	blocks, err := caddyfile.Parse("Corefile", strings.NewReader(corefile), nil)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	for _, block := range blocks {
		for _, key := range block.Keys {
			zone, _, _ := strings.Cut(strings.TrimPrefix(key, "dns://"), ":")
			out.WriteString(zone + ":0 ")
		}
		out.WriteString("{\nbind 127.0.0.1\n")
		for name, tokens := range block.Tokens {
			args, body := split(tokens)
			switch name {
			case "bind":
				continue
			case "health", "ready", "prometheus":
				args = "127.0.0.1:0"
			case "forward":
				args = tokens[1].Text + " 127.0.0.1:9"
			case "podptr", "kubernetes":
				if name == "kubernetes" || block.Tokens["kubernetes"] == nil || strings.Contains(body, "kubeconfig") {
					body = regexp.MustCompile(`kubeconfig .*`).ReplaceAllString(body, "") + "\nkubeconfig " + kubeconfig
				}
			}
			if body != "" {
				body = "{" + body + "\n}"
			}
			fmt.Fprintln(&out, name, args, body)
		}
		out.WriteString("}\n")
	}
	return out.String()
}

// split returns the arguments of a directive that occurs once, and the lines between its braces.
func split(tokens []caddyfile.Token) (args, body string) {
	var text strings.Builder
	for i, token := range tokens[1:] {
		if token.Line != tokens[i].Line {
			text.WriteString("\n")
		}
		text.WriteString(token.Text + " ")
	}
	args, body, _ = strings.Cut(text.String(), "{")
	return args, strings.TrimSuffix(body, "} ")
}
