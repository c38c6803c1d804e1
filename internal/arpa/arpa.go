// Package arpa reads the names of reverse DNS, under in-addr.arpa and ip6.arpa.
package arpa

import (
	"encoding/hex"
	"net/netip"
	"strconv"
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
	var addr [4]byte
	count := strings.Count(labels, ".")
	if count > len(addr) {
		return netip.Prefix{}, false
	}
	for i := count - 1; i >= 0; i-- {
		var label string
		label, labels, _ = strings.Cut(labels, ".")
		octet, err := strconv.ParseUint(label, 10, 8)
		if err != nil || len(label) > 1 && label[0] == '0' {
			return netip.Prefix{}, false
		}
		addr[i] = byte(octet)
	}
	return netip.PrefixFrom(netip.AddrFrom4(addr), 8*count), labels == ""
}

// parseNibbles reads up to 32 hexadecimal digits, each followed by a dot.
func parseNibbles(labels string) (netip.Prefix, bool) {
	digits := [32]byte([]byte("00000000000000000000000000000000"))
	count := len(labels) / 2
	if len(labels)%2 != 0 || count > len(digits) {
		return netip.Prefix{}, false
	}
	for i := range count {
		if labels[2*i+1] != '.' {
			return netip.Prefix{}, false
		}
		digits[count-1-i] = labels[2*i]
	}
	var addr [16]byte
	_, err := hex.Decode(addr[:], digits[:])
	return netip.PrefixFrom(netip.AddrFrom16(addr), 4*count), err == nil
}

// CutSuffixFold is strings.CutSuffix for a lower-case suffix, ignoring ASCII case as DNS does.
func CutSuffixFold(name, suffix string) (string, bool) {
	at := len(name) - len(suffix)
	if at < 0 || !strings.EqualFold(name[at:], suffix) {
		return name, false
	}
	return name[:at], true
}
