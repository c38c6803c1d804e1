package corefile

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/google/go-cmp/cmp"
)

func TestDirectivesAreThoseOfCoreDNS(t *testing.T) {
	ours := slices.DeleteFunc(slices.Clone(directives), func(name string) bool { return name == "podptr" })
	if diff := cmp.Diff(dnsserver.Directives, ours); diff != "" {
		t.Errorf("(-CoreDNS +ours):\n%s", diff)
	}
}

func TestFaults(t *testing.T) {
	for body, want := range map[string]string{
		"podptr {\n wait 2s\n}\nimport custom/*\n{$MORE}": "",
		"podptr {\n wait {$WAIT}\n}":                      "",
		"podptr {\n kubeconfig /in/the/pod\n}":            "",
		"alternate NXDOMAIN . 192.0.2.53":                 "",
		"k8s_gateway example.org":                         `line 3: podptr's image has no directive "k8s_gateway"`,
		"proxy . /etc/resolv.conf":                        `line 3: CoreDNS no longer has the directive "proxy"; use "forward"`,
		"kubernetes {\n upstream\n}":                      `line 4: kubernetes no longer has the option "upstream"`,
		"podptr {\n wait 10s\n}":                          `line 4: "wait 10s": too long`,
		"podptr\npodptr":                                  `line 4: server block "." has podptr twice`,
	} {
		f := mustParse(t, ". {\nkubernetes cluster.local\n"+body+"\n}")
		err := errors.Join(append(f.UnknownDirectives([]string{"alternate"}), f.CheckStanzas())...)
		if (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got error %v, want %q", body, err, want)
		}
	}
}
