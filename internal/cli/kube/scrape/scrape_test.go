package scrape

import (
	"strings"
	"testing"
)

func TestPage(t *testing.T) {
	page, err := Parse(strings.NewReader(`# TYPE waits_total counter
waits_total{outcome="member",zone="a"} 3
waits_total{outcome="timeout",zone="a"} 1
up 1
`))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := page.Value(`waits_total{zone="a",outcome="member"}`); got != 3 || err != nil {
		t.Errorf("got %v and error %v, want 3", got, err)
	}
	if _, err := page.Value("waits_total"); err == nil {
		t.Error("found a series without its labels")
	}
	if got := page.Named("waits_total"); len(got) != 2 {
		t.Errorf("got %v, want two samples", got)
	}
}
