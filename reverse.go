package podptr

import (
	"net/netip"
	"strings"
)

// parseReverse returns the address that name is the reverse name of. It accepts only the one
// spelling that resolvers send, in any letter case; dnsutil's parser accepts others, and allocates.
func parseReverse(name string) (netip.Addr, bool) {
	prefix, ok := parseReverseZone(name)
	// The index could not tell an IPv4-mapped address from the IPv4 one.
	return prefix.Addr(), ok && prefix.IsSingleIP() && !prefix.Addr().Is4In6()
}

// parseReverseZone returns the addresses under a whole or partial reverse name.
func parseReverseZone(name string) (netip.Prefix, bool) {
	if labels, ok := cutSuffixFold(name, "in-addr.arpa."); ok {
		return parseOctets(labels)
	}
	if labels, ok := cutSuffixFold(name, "ip6.arpa."); ok {
		return parseNibbles(labels)
	}
	return netip.Prefix{}, false
}

// parseOctets reads up to four decimal labels, each followed by a dot.
func parseOctets(labels string) (netip.Prefix, bool) {
	var addr [4]byte
	count, octet, digits := 0, 0, 0
	for i := range len(labels) {
		switch c := labels[i]; {
		case c == '.' && digits > 0 && octet <= 255 && count < len(addr):
			addr = [4]byte{byte(octet), addr[0], addr[1], addr[2]} //nolint:gosec // checked above
			count, octet, digits = count+1, 0, 0
		case '0' <= c && c <= '9' && digits < 3 && (digits == 0 || octet > 0):
			octet, digits = octet*10+int(c-'0'), digits+1
		default:
			return netip.Prefix{}, false
		}
	}
	return netip.PrefixFrom(netip.AddrFrom4(addr), 8*count), digits == 0
}

// parseNibbles reads up to 32 hexadecimal digits, each followed by a dot.
func parseNibbles(labels string) (netip.Prefix, bool) {
	var addr [16]byte
	count := len(labels) / 2
	if len(labels)%2 != 0 || count > 2*len(addr) {
		return netip.Prefix{}, false
	}
	for i := range count {
		at := len(labels) - 2*(i+1)
		var nibble byte
		switch c := labels[at]; {
		case labels[at+1] != '.':
			return netip.Prefix{}, false
		case '0' <= c && c <= '9':
			nibble = c - '0'
		case 'a' <= lower(c) && lower(c) <= 'f':
			nibble = lower(c) - 'a' + 10
		default:
			return netip.Prefix{}, false
		}
		addr[i/2] |= nibble << (4 * (1 - i%2))
	}
	return netip.PrefixFrom(netip.AddrFrom16(addr), 4*count), true
}

// cutSuffixFold is strings.CutSuffix for a lower-case suffix, ignoring ASCII case as DNS does.
func cutSuffixFold(name, suffix string) (string, bool) {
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
