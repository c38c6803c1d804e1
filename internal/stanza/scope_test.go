package stanza

import (
	"slices"
	"strings"
	"testing"
)

func scopeOf(t *testing.T, items ...string) Scope {
	t.Helper()
	var s Scope
	if err := s.add(items); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestScope(t *testing.T) {
	s := scopeOf(t, "db", "db/etcd", "web/cache", "hcp-*", "*/etcd", "team-[0-9]/pg-?", "all/*")
	for service, want := range map[string][]string{
		"db/etcd":        {"db", "db/etcd", "*/etcd"},
		"db/":            {"db"},
		"web/cache":      {"web/cache"},
		"web/":           nil,
		"web/etcd-peers": nil,
		"hcp-1/any":      {"hcp-*"},
		"hcp-1/":         {"hcp-*"},
		"my-hcp-1/any":   nil,
		"later/etcd":     {"*/etcd"},
		"team-7/pg-a":    {"team-[0-9]/pg-?"},
		"team-77/pg-a":   nil,
		"all/":           {"all/*"},
	} {
		namespace, name, _ := strings.Cut(service, "/")
		if got := s.Matching(namespace, name); !slices.Equal(got, want) || s.Has(namespace, name) != (want != nil) {
			t.Errorf("%s: got %q and %t, want %q", service, got, s.Has(namespace, name), want)
		}
	}
}
