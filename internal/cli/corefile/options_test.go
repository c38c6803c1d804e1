package corefile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// edit applies lines that begin with "+" for Set or "-" for Unset.
func edit(f *File, lines ...string) (*File, error) {
	for _, line := range lines {
		o, err := ParseOption(line[1:])
		if err != nil {
			return nil, err
		}
		if line[0] == '-' {
			f, err = f.Unset(o)
		} else if err = o.Check(); err == nil {
			f, err = f.Set(o)
		}
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

func TestSetAndUnset(t *testing.T) {
	for _, tc := range []struct{ name, before, edits, after string }{
		{"first option", "podptr # ours", "+wait 2s", "podptr { # ours\n    wait 2s\n  }"},
		{"replaced in place", "podptr {\n\t# why\n\twait 1s # short\n\tttl 1\n  }", "+ wait  2s", "podptr {\n\t# why\n\twait 2s # short\n\tttl 1\n  }"},
		{"given twice", "podptr {\n\twait 1s\n\twait 10s\n  }", "+wait 2s", "podptr {\n\twait 2s\n  }"},
		{"lists add up", "podptr {\n\talias svc a\n  }", "+alias svc a b b;+alias service a;+alias svc b", "podptr {\n\talias svc a\n\talias svc b\n\talias service a\n  }"},
		{"on one line", "podptr { ttl 1 }", "+assume db/etcd", "podptr { ttl 1 \n    assume db/etcd\n  }"},
		{"quoted", "podptr", `+kubeconfig "/my config"`, "podptr {\n    kubeconfig \"/my config\"\n  }"},
		{"zones", "podptr 10.0.0.0/8 {\n\tttl 1\n  }", "+podptr 10.244.0.0/16", "podptr 10.244.0.0/16 {\n\tttl 1\n  }"},
		{"zones keep the domain", "podptr cluster.local 10.0.0.0/8", "+podptr", "podptr cluster.local"},
		{"there and back", "podptr", "+wait 2s;+exclude a b;-exclude;-wait", "podptr"},
		{"removed from one line", "podptr { ttl 1 }", "-ttl", "podptr"},
		{"comments stay", "podptr {\n\t# why\n\twait 10s # long\n  }", "-wait", "podptr {\n\t# why\n  }"},
		{"some items", "podptr {\n\texclude a b c # three\n\texclude c\n  }", "-exclude a c", "podptr {\n\texclude b # three\n  }"},
		{"one form", "podptr {\n\talias svc a\n\talias service a\n  }", "-alias svc", "podptr {\n\talias service a\n  }"},
		{"a misspelt name", "podptr {\n\twiat 1s\n  }", "-wiat", "podptr"},
		{"what is not there", "podptr {\n\twait 1s\n  }", "-ttl;-wait 2s;-exclude a", "podptr {\n\twait 1s\n  }"},
	} {
		for ending, newline := range map[string]string{"LF": "\n", "CRLF": "\r\n"} {
			t.Run(tc.name+"/"+ending, func(t *testing.T) {
				file := func(text string) string {
					return strings.ReplaceAll(". {\n  "+text+"\n  kubernetes cluster.local\n}\n10.in-addr.arpa {\n  "+text+"\n}\n", "\n", newline)
				}
				got, err := edit(mustParse(t, file(tc.before)), strings.Split(tc.edits, ";")...)
				if err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(file(tc.after), got.String()); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
				if err := got.CheckStanzas(); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestBadOptions(t *testing.T) {
	for line, want := range map[string]string{
		"+wait 10s":          `"wait 10s": too long; want wait DURATION, from 0 to 5s`,
		"+wait=2s":           `unknown property "wait=2s": want one of wait, ttl`,
		"+alias db":          `"alias db": missing argument`,
		"+podptr 10.0.0.1":   `zone "10.0.0.1": want a CIDR`,
		"+ttl 1\nwait 1s":    "give one option",
		"+ttl 1 } whoami {":  "give one option",
		"+ # just a comment": "it is empty",
		"-wiat":              `podptr has no option "wiat"`,
	} {
		if _, err := edit(mustParse(t, ". {\n podptr\n kubernetes cluster.local\n}"), line); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got error %v, want %q", line, err, want)
		}
	}
}
