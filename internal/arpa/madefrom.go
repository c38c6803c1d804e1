package arpa

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// MadeFrom reports whether a host name spells out addr, as do those that a cloud's resolver makes up for
// every address: ip-10-1-2-3.ec2.internal, or 3.2.1.10.bc.googleusercontent.com.
func MadeFrom(name string, addr netip.Addr) bool {
	name = strings.ToLower(name)
	if strings.Contains(strings.NewReplacer("-", "", ".", "").Replace(name), hex.EncodeToString(addr.AsSlice())) {
		return true
	}
	if addr.Is6() {
		return strings.Contains(name, strings.ReplaceAll(addr.String(), ":", "-"))
	}
	var numbers []string
	for digits := range strings.FieldsFuncSeq(name, func(r rune) bool { return r < '0' || r > '9' }) {
		n, _ := strconv.Atoi(digits) // too many digits give a number that is no octet
		numbers = append(numbers, strconv.Itoa(n))
	}
	spells := func() bool { return strings.Contains("."+strings.Join(numbers, ".")+".", "."+addr.String()+".") }
	if spells() {
		return true
	}
	slices.Reverse(numbers)
	return spells()
}
