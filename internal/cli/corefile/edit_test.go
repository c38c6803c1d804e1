package corefile

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coredns/caddy/caddyfile"
	"github.com/google/go-cmp/cmp"
)

var (
	pod4 = netip.MustParseAddr("10.244.0.3")
	pod6 = netip.MustParseAddr("fd00:244::3")

	inserted = regexp.MustCompile(`(?s)«.*?»`)
)

// split turns a Corefile with «insertions» marked into the texts before and after them.
func split(marked string) (before, after string) {
	return inserted.ReplaceAllString(marked, ""), strings.NewReplacer("«", "", "»", "").Replace(marked)
}

func mustParse(t *testing.T, src string) *File {
	t.Helper()
	f, err := Parse(src, 53)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, src)
	}
	return f
}

var edits = []struct {
	name, marked string
	pods         []netip.Addr
}{
	{name: "tabs, comments and another domain", marked: "# podptr {\n.:53 { # all }«\n\tpodptr»\n\t# ours\n\tkubernetes K8s.Example.ORG. IN-ADDR.ARPA.\n}\n"},
	{name: "byte order mark", marked: "\uFEFF. {«\n  podptr»\n  kubernetes cluster.local in-addr.arpa\n}"},
	{name: "no braces", marked: ".:53«\npodptr»\nkubernetes cluster.local in-addr.arpa\ncache\n"},
	{name: "no braces and no reverse zone", marked: "cluster.local« in-addr.arpa:53\npodptr»\nkubernetes"},
	{name: "brace on its own line", marked: ".:53\n{«\n  podptr»\n  kubernetes cluster.local in-addr.arpa\n}\n"},
	{name: "directive beside the brace", marked: ". {«\n    podptr\n» kubernetes cluster.local in-addr.arpa\n}\n"},
	{name: "stray carriage return", marked: ". {«\n    podptr\n»\r kubernetes cluster.local in-addr.arpa\n}\n"},
	{name: "braces in quotes", marked: `. {«
  podptr»
  template IN A example.org {
    answer "{{ .Name }} 60 IN A 192.0.2.1 # \" }"
  }
  kubernetes cluster.local in-addr.arpa
}`},
	{name: "stub domains and other listeners stay", marked: `corp.example.org:53 192.168.0.0/16 {
  forward . 192.0.2.53
}
.:5353 tls://. {
  kubernetes other.local in-addr.arpa
}
dns://.:53 {«
  podptr»
  kubernetes cluster.local in-addr.arpa
}`},
	{name: "another cluster's block stays", marked: `remote.local {
  kubernetes {
    kubeconfig /remote
  }
}
.:{$PORT} {«
  podptr»
  kubernetes cluster.local in-addr.arpa
}`},
	{name: "snippets", marked: `(k8s) {
  kubernetes cluster.local« in-addr.arpa» {
    fallthrough
  }
}
(all) {
  import k8s
}
. {«
  podptr»
  import all
}`},
	{name: "no reverse zone", pods: []netip.Addr{pod4, pod6, pod4}, marked: `. {«
  podptr»
  kubernetes cluster.local« in-addr.arpa ip6.arpa {» # plain«
    fallthrough in-addr.arpa ip6.arpa
  }»
  forward . /etc/resolv.conf
}`},
	{name: "only the Services' reverse zone", marked: `. {«
  podptr»
  kubernetes cluster.local 10.96.0.0/12« in-addr.arpa» {«
    fallthrough in-addr.arpa»
    pods insecure
  }
}`},
	{name: "the pods' range off an octet boundary", marked: ". {«\n  podptr»\n  kubernetes cluster.local 10.244.0.0/14\n}"},
	{name: "one family missing", pods: []netip.Addr{pod4, pod6}, marked: `. {«
  podptr»
  kubernetes cluster.local in-addr.arpa« ip6.arpa» {
    fallthrough in-addr.arpa« ip6.arpa» # upstream
  }
}`},
	{name: "no pod has an address", pods: []netip.Addr{}, marked: ". {«\n  podptr»\n  kubernetes cluster.local« in-addr.arpa ip6.arpa» {\n    fallthrough\n  }\n}"},
	{name: "no block for the reverse zone", marked: "cluster.local:53,\nexample.org:53« in-addr.arpa:53» {«\n  podptr»\n  kubernetes cluster.local« in-addr.arpa»\n}"},
	{name: "kubernetes takes the block's zones", marked: "cluster.local« in-addr.arpa:53» {«\n  podptr»\n  kubernetes\n}"},
	{name: "reverse queries go to another block", marked: `k8s.example.org {«
  podptr»
  kubernetes
}
. {«
  podptr k8s.example.org»
  forward . /etc/resolv.conf
}`},
	{name: "a view without cluster names stays", marked: `. {
  view guests {
    expr incidr(client_ip(), '10.9.0.0/24')
  }
  forward . 192.0.2.53
}
. {«
  podptr»
  view staff {
    expr incidr(client_ip(), '10.8.0.0/24')
  }
  kubernetes cluster.local in-addr.arpa
}
. {«
  podptr»
  kubernetes cluster.local in-addr.arpa
}`},
	{name: "a view from a snippet holds the reverse zone", marked: `(guests) {
  view guests {
    expr incidr(client_ip(), '10.9.0.0/24')
  }
}
10.in-addr.arpa {
  import guests
  forward . 192.0.2.53
}
cluster.local {«
  podptr»
  kubernetes
}
. {«
  podptr cluster.local»
  forward . 192.0.2.53
}`},
	{name: "only a view has the reverse zone", marked: ". {\n  view guests\n}\ncluster.local« in-addr.arpa:53» {«\n  podptr»\n  kubernetes\n}"},
	{name: "a stub zone holds the pods", marked: `. {«
  podptr»
  kubernetes cluster.local in-addr.arpa
}
10.in-addr.arpa {«
  podptr cluster.local»
  forward . 192.0.2.53
}`},
}

func TestWithPodptr(t *testing.T) {
	cases := slices.Clone(edits)
	for _, shape := range []string{"kubeadm", "eks", "k3s", "rke2"} {
		text, err := os.ReadFile(filepath.Join("testdata", shape+".corefile"))
		if err != nil {
			t.Fatal(err)
		}
		c := edits[0]
		c.name, c.marked = shape, strings.Replace(string(text), ".:53 {", ".:53 {«\n    podptr»", 1)
		cases = append(cases, c)
	}
	for _, tc := range cases {
		for ending, newline := range map[string]string{"LF": "\n", "CRLF": "\r\n"} {
			t.Run(tc.name+"/"+ending, func(t *testing.T) {
				pods := tc.pods
				if pods == nil {
					pods = []netip.Addr{pod4}
				}
				before, want := split(strings.ReplaceAll(tc.marked, "\n", newline))
				var previous *File
				for range 2 { // the second time, as an upgrade
					got, _, err := mustParse(t, before).WithPodptr(pods, previous)
					if err != nil {
						t.Fatal(err)
					}
					if diff := cmp.Diff(want, got.String()); diff != "" {
						t.Fatalf("(-want +got):\n%s", diff)
					}
					previous = got
				}
				if _, err := caddyfile.Parse("Corefile", strings.NewReader(want), nil); err != nil {
					t.Errorf("CoreDNS would reject it: %v", err)
				}
			})
		}
	}
}

func TestOptionsAreKept(t *testing.T) {
	const options = "# for the old certificates\n  podptr {\n    alias svc db # short\n  }"
	previous := mustParse(t, ". {\n  errors\n  "+options+"\n  kubernetes cluster.local in-addr.arpa\n}\n")
	before, want := split(`dns://.:53 {«
  ` + options + `»
  kubernetes cluster.local in-addr.arpa
}
10.0.0.0/8 {«
  podptr cluster.local {
    alias svc db # short
  }»
  forward . 192.0.2.53
}`)
	for range 2 {
		got, _, err := mustParse(t, before).WithPodptr([]netip.Addr{pod4}, previous)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got.String()); diff != "" {
			t.Fatalf("(-want +got):\n%s", diff)
		}
		previous = got
	}
}

func TestEachBlockKeepsItsOwnOptions(t *testing.T) {
	before, want := split(". {«\n podptr {\n  ttl 7\n }»\n kubernetes cluster.local in-addr.arpa\n}\n10.0.0.0/8 {«\n podptr cluster.local»\n cache\n}")
	got, _, err := mustParse(t, before).WithPodptr([]netip.Addr{pod4}, mustParse(t, want))
	if err != nil || got.String() != want {
		t.Errorf("got error %v and:\n%v\nwant:\n%s", err, got, want)
	}
}

func TestUpgradeTakesPodptrOutOfAView(t *testing.T) {
	const view, main = ". {%s\n view guests\n}\n", ". {«\n podptr {\n  ttl 7\n }»\n kubernetes cluster.local in-addr.arpa\n}"
	const own = "\n podptr cluster.local {\n  namespaces public\n }"
	for had, keeps := range map[string]string{"\n podptr cluster.local": "", "\n podptr cluster.local {\n  ttl 7\n }": "", own: own} {
		before, after := split(main)
		got, _, err := mustParse(t, fmt.Sprintf(view, "")+before).WithPodptr([]netip.Addr{pod4}, mustParse(t, fmt.Sprintf(view, had)+after))
		if want := fmt.Sprintf(view, keeps) + after; err != nil || got.String() != want {
			t.Errorf("got error %v and:\n%v\nwant:\n%s", err, got, want)
		}
	}
}

func TestWithPodptrRefuses(t *testing.T) {
	const main = ". {\n kubernetes cluster.local in-addr.arpa\n}\n"
	for _, tc := range []struct{ name, stock, previous, want string }{
		{"podptr in stock", ". {\n podptr\n kubernetes cluster.local\n}", "", "line 2: it already has podptr"},
		{
			"hidden namespaces would show", "cluster.local {\n kubernetes {\n  namespaces a\n }\n}\n. {\n forward . 192.0.2.53\n}", "",
			`line 6: server block "." serves names of pods, but podptr there could not follow the kubernetes plugin's "namespaces" (line 3)`,
		},
		{"options would be lost", main, main + "10.in-addr.arpa {\n podptr {\n  wait 1s\n }\n}", `no longer has server block "10.in-addr.arpa"`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var previous *File
			if tc.previous != "" {
				previous = mustParse(t, tc.previous)
			}
			_, _, err := mustParse(t, tc.stock).WithPodptr([]netip.Addr{pod4}, previous)
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got error %v, want %q", err, tc.want)
			}
		})
	}
}

// FuzzWithPodptr holds the editor to CoreDNS's own parser: what that accepted
// before it accepts after, with podptr in it and no directive gone.
func FuzzWithPodptr(f *testing.F) {
	for _, tc := range edits {
		before, _ := split(tc.marked)
		f.Add(before)
	}
	directives := func(src string) (names []string, err error) {
		blocks, err := caddyfile.Parse("Corefile", strings.NewReader(src), nil)
		for _, b := range blocks {
			for name := range b.Tokens {
				names = append(names, name)
			}
		}
		return names, err
	}
	f.Fuzz(func(t *testing.T, src string) {
		stock, err := Parse(src, 53)
		if err != nil {
			return
		}
		edited, _, err := stock.WithPodptr([]netip.Addr{pod4}, nil)
		if err != nil {
			return
		}
		if !edited.servesReverse(pod4) {
			t.Errorf("the reverse zone is not served by:\n%s", edited)
		}
		if strings.Contains(src, "import") || hasVariable(src) { // caddy would read this machine's
			return
		}
		before, err := directives(src)
		if err != nil || !slices.Contains(before, "kubernetes") {
			return
		}
		after, err := directives(edited.String())
		for _, name := range append(before, "podptr") {
			if err != nil || !slices.Contains(after, name) {
				t.Fatalf("CoreDNS finds no %q (error %v) in:\n%s", name, err, edited)
			}
		}
	})
}
