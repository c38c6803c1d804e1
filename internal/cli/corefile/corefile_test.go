package corefile

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

// servesReverse reports whether a PTR query for addr reaches a plugin that knows
// pods: podptr, or kubernetes with that reverse zone.
func (f *File) servesReverse(addr netip.Addr) bool {
	name := reverseName(addr)
	return slices.ContainsFunc(f.serving(name), func(b *block) bool {
		return b.podptr() != nil || b.kubernetesZones().Matches(name) != ""
	})
}

func TestParse(t *testing.T) {
	type facts struct {
		Domain                   string
		Reverse4, Reverse6       bool
		HasPodptr, HidesServices bool
		MetricsPort              int
	}
	for _, tc := range []struct {
		name, src string
		want      facts
	}{
		{"usual", ". {\n kubernetes cluster.local in-addr.arpa ip6.arpa\n prometheus :9253\n}", facts{Domain: "cluster.local.", Reverse4: true, Reverse6: true, MetricsPort: 9253}},
		{"reverse zone first", ". {\n kubernetes ip6.arpa K8S.Example.org\n prometheus\n}", facts{Domain: "k8s.example.org.", Reverse6: true, MetricsPort: 9153}},
		{"other range", ". {\n kubernetes cluster.local 10.96.0.0/12 {\n labels a=b\n}\n}", facts{Domain: "cluster.local.", HidesServices: true}},
		{"zone outside the block", "cluster.local {\n kubernetes cluster.local in-addr.arpa\n}", facts{Domain: "cluster.local."}},
		{"zone taken by a stub", ". {\n kubernetes cluster.local in-addr.arpa\n}\n10.0.0.0/8 {\n forward . 192.0.2.53\n}", facts{Domain: "cluster.local."}},
		{"podptr", ". {\n podptr\n kubernetes cluster.local\n}", facts{Domain: "cluster.local.", Reverse4: true, Reverse6: true, HasPodptr: true}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := mustParse(t, tc.src)
			got := facts{f.Domain(), f.servesReverse(pod4), f.servesReverse(pod6), f.HasPodptr(), f.HidesServices(), f.MetricsPort()}
			if got != tc.want {
				t.Errorf("got %+v, want %+v", got, tc.want)
			}
		})
	}
}

func TestParseNamesTheCause(t *testing.T) {
	for _, tc := range []struct{ name, src, want string }{
		{"empty", "", "no server block on port 53 has the kubernetes plugin"},
		{"other port", ".:5353 {\n kubernetes cluster.local\n}", "no server block on port 53"},
		{"imported", ". {\n import /etc/coredns/k8s.conf\n}", "if it is imported from /etc/coredns/k8s.conf"},
		{"no domain", ". {\n kubernetes\n}", "line 2: kubernetes names no cluster domain"},
		{"variable", ". {\n kubernetes {$DOMAIN}\n}", "line 2: the cluster domain comes from an environment variable"},
		{"unclosed", ". {\n kubernetes cluster.local {\n}", `line 1: the "{" of "." is never closed`},
		{"closed twice", ". {\n kubernetes cluster.local\n}\n}", `line 4: "}" closes nothing`},
		{"stray brace", "{\n}", `line 1: "{" follows no zone`},
		{"joined brace", ".:53{\n kubernetes cluster.local\n}", `line 1: ".:53{" needs a space`},
		{"quotation", ". {\n log \"x\n}", "line 2: a quotation mark is never closed"},
		{"bad zone", "a..b {\n}", `line 1: server block "a..b"`},
		{"cycle", "(a) {\n import a\n}\n. {\n import a\n}", "snippet (a) imports itself"},
		{"CR line ends", ". {\rerrors\r}", "end lines with LF or CRLF"},
		{"UTF-16", "\xff\xfe.\x00", "not UTF-8"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if _, err := Parse(tc.src, 53); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got error %v, want %q", err, tc.want)
			}
		})
	}
}
