// Package arpa reads the names of reverse DNS, under in-addr.arpa and ip6.arpa.
package arpa

import (
	"encoding/binary"
	"net/netip"
	"strings"
)

// ParseAddr returns the address that name is the reverse name of. It accepts only the one
// spelling that resolvers send, in any letter case; dnsutil's parser accepts others, and allocates.
func ParseAddr(name string) (netip.Addr, bool) {
	prefix, ok := ParseZone(name)
	// The index could not tell an IPv4-mapped address from the IPv4 one.
	return prefix.Addr(), ok && prefix.IsSingleIP() && !prefix.Addr().Is4In6()
}

// ParseZone returns the addresses under a whole or partial reverse name.
func ParseZone(name string) (netip.Prefix, bool) {
	if labels, ok := CutSuffixFold(name, "in-addr.arpa."); ok {
		return parseOctets(labels)
	}
	if labels, ok := CutSuffixFold(name, "ip6.arpa."); ok {
		return parseNibbles(labels)
	}
	return netip.Prefix{}, false
}

// parseOctets reads up to four decimal labels, each followed by a dot.
func parseOctets(labels string) (netip.Prefix, bool) {
	var bits, octet uint32
	count, digits := 0, 0
	for i := range len(labels) {
		switch c := labels[i]; {
		case c == '.' && digits > 0 && octet <= 255 && count < 4:
			bits = octet<<24 | bits>>8
			count, octet, digits = count+1, 0, 0
		case '0' <= c && c <= '9' && digits < 3 && (digits == 0 || octet > 0):
			octet, digits = octet*10+uint32(c-'0'), digits+1
		default:
			return netip.Prefix{}, false
		}
	}
	var addr [4]byte
	binary.BigEndian.PutUint32(addr[:], bits)
	return netip.PrefixFrom(netip.AddrFrom4(addr), 8*count), digits == 0
}

// hexValues holds the value of each hexadecimal digit, and 0xff for any other byte.
var hexValues = func() (values [256]byte) {
	for c := range values {
		values[c] = byte(strings.IndexByte("0123456789abcdef", lower(byte(c)))) // -1 is meant to wrap
	}
	return values
}()

// parseNibbles reads up to 32 hexadecimal digits, each followed by a dot.
func parseNibbles(labels string) (netip.Prefix, bool) {
	count := len(labels) / 2
	if len(labels)%2 != 0 || count > 32 {
		return netip.Prefix{}, false
	}
	var hi, lo uint64
	for i := 1; i < len(labels); i += 2 {
		nibble := hexValues[labels[i-1]]
		if nibble > 0xf || labels[i] != '.' {
			return netip.Prefix{}, false
		}
		hi, lo = uint64(nibble)<<60|hi>>4, hi<<60|lo>>4
	}
	var addr [16]byte
	binary.BigEndian.PutUint64(addr[:8], hi)
	binary.BigEndian.PutUint64(addr[8:], lo)
	return netip.PrefixFrom(netip.AddrFrom16(addr), 4*count), true
}

// CutSuffixFold is strings.CutSuffix for a lower-case suffix, ignoring ASCII case as DNS does.
func CutSuffixFold(name, suffix string) (string, bool) {
	if before, ok := strings.CutSuffix(name, suffix); ok || len(name) < len(suffix) {
		return before, ok
	}
	at := len(name) - len(suffix)
	for i := range len(suffix) {
		if lower(name[at+i]) != suffix[i] {
			return name, false
		}
	}
	return name[:at], true
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
