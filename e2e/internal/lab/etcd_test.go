package lab

import (
	"slices"
	"strings"
	"testing"
)

func TestRefusals(t *testing.T) {
	const mismatch = `rejected connection: tls: "10.2.0.58" does not match any of DNSNames ["*.etcd"]`
	want := []string{mismatch, mismatch + " (lookup 58.0.2.10.in-addr.arpa.: i/o timeout)"}
	log := append([]string{"rejected connection: EOF", mismatch + " (lookup 58.0.2.10.in-addr.arpa.: operation was canceled)"}, want...)
	if got := Refusals(strings.Join(log, "\n")); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
