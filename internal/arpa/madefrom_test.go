package arpa

import (
	"net/netip"
	"testing"
)

func TestMadeFrom(t *testing.T) {
	for _, tc := range []struct {
		name, addr string
		want       bool
	}{
		{"ip-10-1-2-3.eu-west-1.compute.internal.", "10.1.2.3", true},
		{"ec2-10-1-2-3.compute-1.amazonaws.com.", "10.1.2.3", true},
		{"3.2.1.10.bc.googleusercontent.com.", "10.1.2.3", true},
		{"host-010-001-002-003.example.org.", "10.1.2.3", true},
		{"IP-0A010203.example.org.", "10.1.2.3", true},
		{"ip-10-1-2-30.example.org.", "10.1.2.3", false},
		{"ip-110-1-2-3.example.org.", "10.1.2.3", false},
		{"vm-3.example.org.", "10.1.2.3", false},
		{"fd00--3.example.org.", "fd00::3", true},
		{"fd00-0000-0000-0000-0000-0000-0000-0003.example.org.", "fd00::3", true},
		{"vm-3.example.org.", "fd00::3", false},
	} {
		if got := MadeFrom(tc.name, netip.MustParseAddr(tc.addr)); got != tc.want {
			t.Errorf("%s for %s: got %t", tc.name, tc.addr, got)
		}
	}
}
