package corefile

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

var routedPod = netip.MustParseAddr("10.244.0.10")

func expand(src string, imported string) (*Expanded, error) {
	return Expand(src, 53, func(pattern string) ([]Part, error) {
		if pattern != "extra" {
			return nil, errors.New("forbidden")
		}
		return []Part{{Text: imported, Origin: "extra"}}, nil
	})
}

func TestRoute(t *testing.T) {
	const kubernetes = "kubernetes cluster.local in-addr.arpa\n"
	for name, tt := range map[string]struct{ body, after, imported, reverse, forward string }{
		"podptr":                  {body: "podptr\n" + kubernetes, reverse: "podptr", forward: "kubernetes"},
		"no reverse zone":         {body: "kubernetes cluster.local\nforward . a b\n", reverse: "forward a b", forward: "kubernetes"},
		"an excepted zone":        {body: "kubernetes cluster.local\nforward . a {\nexcept 10.0.0.0/8\n}\n", reverse: "", forward: "kubernetes"},
		"hosts":                   {body: kubernetes + "hosts\n", reverse: "kubernetes", forward: "hosts"},
		"a pod in hosts":          {body: kubernetes + "hosts {\n10.244.0.10 a\nfallthrough\n}\n", reverse: "hosts", forward: "kubernetes"},
		"hosts for another zone":  {body: kubernetes + "hosts /file example.org\n", reverse: "kubernetes", forward: "kubernetes"},
		"a narrow fallthrough":    {body: kubernetes + "hosts {\nfallthrough example.org\n}\n", reverse: "kubernetes", forward: "hosts"},
		"another type's template": {body: kubernetes + "template ANY AAAA\n", reverse: "kubernetes", forward: "kubernetes"},
		"a template's match":      {body: kubernetes + "template ANY ANY {\nmatch arpa\nfallthrough\n}\n", reverse: "template", forward: "kubernetes"},
		"an imported plugin":      {body: kubernetes + "import extra\n", imported: "\ufeffhosts\r\n", reverse: "kubernetes", forward: "hosts extra"},
		"an imported block":       {body: "podptr\n" + kubernetes, after: "import extra", imported: "10.in-addr.arpa {\nforward . a\n}", reverse: "forward a extra", forward: "kubernetes"},
	} {
		t.Run(name, func(t *testing.T) {
			w, err := expand("(s) {\nlog\n}\n. {\nimport s\n"+tt.body+"}\n"+tt.after, tt.imported)
			if err != nil || len(w.Unread) > 0 {
				t.Fatal(err, w)
			}
			describe := func(r Match) string {
				return strings.Join(strings.Fields(r.Plugin+" "+strings.Join(r.Upstreams, " ")+" "+r.Origin), " ")
			}
			if reverse, forward := describe(w.ReverseMatch(routedPod)), describe(w.ForwardMatch("a.b.c.svc.cluster.local")); reverse != tt.reverse || forward != tt.forward {
				t.Errorf("got %q and %q, want %q and %q", reverse, forward, tt.reverse, tt.forward)
			}
		})
	}
}

func TestBadImports(t *testing.T) {
	const src = ". {\nkubernetes cluster.local\n}\nimport extra\n"
	if _, err := expand(src, "import extra"); err == nil || err.Error() != "extra imports itself" {
		t.Errorf("a cycle gives %v", err)
	}
	if w, err := expand(src, "import secret"); err != nil || fmt.Sprint(w.Unread) != "[import secret: forbidden]" {
		t.Errorf("an unreadable import gives %v and %v", w, err)
	}
}
