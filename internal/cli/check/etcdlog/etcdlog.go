// Package etcdlog finds, in etcd's log, the peers that it refused for their source address.
package etcdlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxAddresses bounds memory, and the work of finding out whose each address is.
	MaxAddresses = 256
	// maxLine has room for a certificate of thousands of SANs. A longer line is read in pieces.
	maxLine = 1 << 20
)

// The error's own text is the same in every release and log format, but for how often its quotes
// are escaped. Matching that, and not the envelope, also reads logs that a collector has wrapped.
var (
	noDNSName = regexp.MustCompile(`tls: \\*"+([^\s"\\]+)\\*"+ does not match any of DNSNames`)
	// With only IP SANs the error is that of crypto/x509, which a failed dial logs as well.
	noIPAddress = regexp.MustCompile(`rejected (?:peer )?connection.*x509: certificate is valid for [^"]*?, not ([0-9a-fA-F:.]+)`)
	otherError  = regexp.MustCompile(`rejected (?:peer )?connection.*?((?:remote error: )?(?:tls|x509): [^"\\]{1,200})`)
	// A member that stops cancels its lookups, and logs each as a mismatch although DNS had no say.
	cancelled = regexp.MustCompile(`DNSNames \[[^\]]*\] \(lookup [^()]*(?:operation was|context) canceled\)`)
)

// typography undoes what a ticket or chat does to a log that is pasted into it.
var typography = strings.NewReplacer("\u00a0", " ", "\u201c", `"`, "\u201d", `"`)

// Refusal is an address that did not match the certificate that it presented.
type Refusal struct {
	Addr  netip.Addr
	Count int
}

// Summary is what a log says.
type Summary struct {
	// Empty is set if the log has no text at all, as when the command that fetched it failed.
	Empty bool
	// Refusals has each address once, in order of appearance.
	Refusals []Refusal
	// Overflow is set if there were more than MaxAddresses.
	Overflow bool
	// Others counts connections rejected for other TLS errors, of which FirstOther is the first.
	// It is raw text from the log.
	Others     int
	FirstOther string
}

// Read reads a log to its end in constant memory. The log may be compressed with gzip, and may be
// in UTF-16 if it has a byte-order mark.
func Read(r io.Reader) (Summary, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) { // a read error comes again below
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return Summary{}, fmt.Errorf("unpacking it: %w", err)
		}
		r = unpacked
	}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	lines.Split(splitLines)

	s := Summary{Empty: true}
	index := map[netip.Addr]int{}
	for lines.Scan() {
		line := lines.Bytes()
		s.Empty = s.Empty && len(bytes.TrimSpace(line)) == 0
		if !bytes.Contains(line, []byte("tls:")) && !bytes.Contains(line, []byte("x509:")) {
			continue
		}
		line = []byte(typography.Replace(string(line)))
		if cancelled.Match(line) {
			continue
		}
		addr, ok := refused(line)
		i, seen := index[addr]
		switch {
		case !ok:
			s.noteOther(line)
		case seen:
			s.Refusals[i].Count++
		case len(s.Refusals) == MaxAddresses:
			s.Overflow = true
		default:
			index[addr] = len(s.Refusals)
			s.Refusals = append(s.Refusals, Refusal{Addr: addr, Count: 1})
		}
	}
	return s, lines.Err()
}

func refused(line []byte) (netip.Addr, bool) {
	match := noDNSName.FindSubmatch(line)
	if match == nil {
		match = noIPAddress.FindSubmatch(line)
	}
	if match == nil {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(string(match[1]))
	return addr.WithZone("").Unmap(), err == nil
}

func (s *Summary) noteOther(line []byte) {
	if match := otherError.FindSubmatch(line); match != nil {
		if s.Others++; s.Others == 1 {
			s.FirstOther = string(match[1])
		}
	}
}

// splitLines ends a line at CR or LF, or where the buffer is full.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 {
		return i + 1, data[:i], nil
	}
	if len(data) >= maxLine || atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}
