package arpa

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

const nibbles = "1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.b.a.0.0.0.0.d.f."

var reverseNames = map[string]string{
	"3.0.244.10.in-addr.arpa.":             "10.244.0.3",
	"255.0.0.0.IN-ADDR.Arpa.":              "0.0.0.255",
	nibbles + "ip6.arpa.":                  "fd00:ab::1",
	strings.ToUpper(nibbles + "ip6.arpa."): "fd00:ab::1",

	"":                                "",
	".":                               "",
	"in-addr.arpa.":                   "",
	".in-addr.arpa.":                  "",
	"0.244.10.in-addr.arpa.":          "",
	"1.3.0.244.10.in-addr.arpa.":      "",
	"03.0.244.10.in-addr.arpa.":       "",
	"00.0.244.10.in-addr.arpa.":       "",
	"256.0.244.10.in-addr.arpa.":      "",
	"1000.0.244.10.in-addr.arpa.":     "",
	"+3.0.244.10.in-addr.arpa.":       "",
	"3..244.10.in-addr.arpa.":         "",
	"3.0.244.10in-addr.arpa.":         "",
	"3.0.244.10.1in-addr.arpa.":       "",
	"3.0.244.10.in-addr.arpa":         "",
	"3.0.244.::ffff:10.in-addr.arpa.": "",
	"3.0.244.10.in-addr.arpa.local.":  "",
	"ip6.arpa.":                       "",
	nibbles[2:] + "ip6.arpa.":         "",
	"0." + nibbles + "ip6.arpa.":      "",
	"junk." + nibbles + "ip6.arpa.":   "",
	"g" + nibbles[1:] + "ip6.arpa.":   "",
	"10" + nibbles[2:] + "ip6.arpa.":  "",
	"3.0.0.0.4.f.a.0.f.f.f.f." + strings.Repeat("0.", 20) + "ip6.arpa.": "", // IPv4-mapped
}

func TestParseAddr(t *testing.T) {
	for name, want := range reverseNames {
		if addr, ok := ParseAddr(name); ok != (want != "") || ok && addr.String() != want {
			t.Errorf("%q: got %v, %v; want %q", name, addr, ok, want)
		}
	}
}

// FuzzParseAddr checks against miekg/dns that an address has exactly one accepted name.
func FuzzParseAddr(f *testing.F) {
	for name := range reverseNames {
		f.Add(name, []byte{10, 244, 0, 3})
	}
	f.Add("", netip.MustParseAddr("fd00:ab::1").AsSlice())
	f.Fuzz(func(t *testing.T, name string, raw []byte) {
		if addr, ok := ParseAddr(name); ok && reverseOf(addr.String()) != dns.CanonicalName(name) {
			t.Errorf("%q was taken for %v", name, addr)
		}
		if want, ok := netip.AddrFromSlice(raw); ok {
			if got, ok := ParseAddr(reverseOf(want.String())); !ok || got != want.Unmap() {
				t.Errorf("the name of %v gave %v, %v", want, got, ok)
			}
		}
	})
}

func reverseOf(addr string) string {
	name, _ := dns.ReverseAddr(addr)
	return name
}
