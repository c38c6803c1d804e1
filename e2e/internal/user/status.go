package user

import (
	"slices"
	"strings"
	"testing"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// These functions run status once. If they ran it until it agreed, a false report would pass whenever it went away.

// WantRoute runs status, which must pass, with queries on a route.
func WantRoute(t *testing.T, route clusterdns.RouteKind) {
	t.Helper()
	if status := Decode[Status](Podptr(t, "status", "--output=json").Want(0)); !status.Healthy || status.Route != route {
		t.Fatalf("want a healthy podptr on the route %q", route)
	}
}

// WantProblem runs status, which must fail with a problem that has a code, a remedy and each of says. It returns the remedy.
func WantProblem(t *testing.T, code string, says ...string) string {
	t.Helper()
	status := Decode[Status](Podptr(t, "status", "--output=json").Want(1))
	for _, p := range status.Problems {
		lacks := func(text string) bool { return !strings.Contains(p.Cause+p.Remedy, text) }
		if !status.Healthy && p.Code == code && p.Remedy != "" && !slices.ContainsFunc(says, lacks) {
			return p.Remedy
		}
	}
	t.Fatalf("want the problem %s, with a remedy and the texts %q", code, says)
	return ""
}
