// Package etcdlog finds, in etcd's log, what goes wrong between members: on the side that accepts
// a connection, and on the side that dials.
package etcdlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxAddresses bounds memory, and the work of finding out whose each address is.
	MaxAddresses = 256
	// maxFailures bounds memory. The latest are kept.
	maxFailures = 64
	// maxLine has room for a certificate of thousands of SANs. A longer line is read in pieces.
	maxLine = 1 << 20
)

// Occurrences says how often, and how lately, a thing was logged.
type Occurrences struct {
	Count int
	// First and Last are zero if the lines have no time with a zone.
	First, Last time.Time
	// Recovered is set if a later line tells of a peer that connected or a leader that was elected.
	Recovered bool
}

// Refusal is an address that did not match the certificate that it presented.
type Refusal struct {
	Occurrences
	Addr netip.Addr
	// DNSNames are that certificate's, as last logged. They are raw text from the log.
	DNSNames []string
	// LookupFailed is set if DNS gave etcd an error, and not just names that do not match.
	LookupFailed bool
}

// Failure is any other sign that members cannot work together.
type Failure struct {
	Occurrences
	// Text is etcd's message and error. It is raw text from the log.
	Text string
	// From is set for a rejected connection. Older releases log those of clients in the same words,
	// so it is a peer's only if a member has this address.
	From netip.Addr
}

// Summary is what a log says. Its zero value is that of an empty log.
type Summary struct {
	// HasText is false if the log is blank, as when the command that fetched it failed.
	HasText bool
	// FromEtcd is set if etcd itself has written some of it, and not only a script that starts etcd.
	FromEtcd bool
	// Exit is why etcd last exited, if it gave a reason.
	Exit Exit
	// Exited is set if etcd has not started again since. Further failures are then only its shutting down.
	Exited bool
	// Leadership is the member's at the end of the log.
	Leadership Leadership
	// Version is etcd's, if the log includes a start.
	Version string
	// Recovery is set if a peer connected or a leader was elected.
	Recovery bool
	// Refusals has each address once, in order of appearance.
	Refusals []Refusal
	// Overflow is set if there were more than MaxAddresses.
	Overflow bool
	// Failures has each text once, the latest last.
	Failures []Failure
}

// An Exit is etcd's last error. Its texts are raw text from the log.
type Exit struct {
	Reason string
	// NoPeerAnswered is set if the reason is only that a new member got no answer from any peer. Attempts then has the error of each try.
	NoPeerAnswered bool
	Attempts       []string
}

// Leadership says whether a member has a leader.
type Leadership int

// The stages that a member goes through.
const (
	LeadershipUnknown Leadership = iota
	Starting                     // etcd has started, and does not take part in elections yet
	Electing
	HasLeader
)

// Read reads a log to its end in constant memory. The log may be compressed with gzip, and may be
// in UTF-16 if it has a byte-order mark. Whatever is not text then is an error.
func Read(r io.Reader) (Summary, error) {
	text, err := decode(r)
	if err != nil {
		return Summary{}, err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	lines.Split(splitLines)
	var s Summary
	for lines.Scan() {
		s.addLine(lines.Text())
	}
	return s, lines.Err()
}

func decode(r io.Reader) (io.Reader, error) {
	r, kind, err := sniff(r)
	if err == nil && kind == "application/x-gzip" {
		if r, err = gzip.NewReader(r); err != nil {
			return nil, fmt.Errorf("unpacking it: %w", err)
		}
	}
	if err == nil {
		r, kind, err = sniff(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	}
	if err == nil && !strings.HasPrefix(kind, "text/") {
		err = fmt.Errorf("it is not text, but %s: unpack it, or save it as UTF-8", kind)
	}
	return r, err
}

// sniff returns a reader for all of r, and the media type of its first bytes.
func sniff(r io.Reader) (io.Reader, string, error) {
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(512)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffered, http.DetectContentType(head), err
}

// splitLines ends a line at CR or LF, unless the next one is indented and goes on with a JSON object, as jq prints one.
// Where the buffer fills first, it cuts so that no refusal is
// split: before the last that has begun, and never within the last few bytes, where one may be beginning.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, c := range data {
		if c != '\r' && c != '\n' {
			continue
		}
		next := bytes.TrimLeft(data[i:], "\r\n \t")
		if len(next) == 0 { // it takes more to tell
			break
		}
		if indent := len(data) - len(next) - 1; data[indent] != ' ' && data[indent] != '\t' || !strings.ContainsRune(`"]}`, rune(next[0])) {
			return indent + 1, data[:i], nil
		}
	}
	if len(data) >= maxLine {
		cut := bytes.LastIndex(data, []byte(rejected))
		if cut <= 0 {
			cut = len(data) - len(rejected)
		}
		return cut, data[:cut], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}
