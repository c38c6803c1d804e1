package etcdlog

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"
)

// etcd's messages and errors are much the same in every release and log format, but for how their
// quotes are escaped. Matching them, and not the envelope, also reads logs that a collector has
// wrapped, and those of programs that embed etcd.

// An event is what a message means.
type event int

const (
	rejection event = iota // the accepting side gave up a connection
	failure                // the dialling side did, there is no leader, or etcd exits
	recovery
	start
	irrelevant
)

const rejected = "rejected "

var events = map[string]event{
	"rejected connection":                    rejection,
	"rejected peer connection":               rejection,
	"rejected connection on client endpoint": irrelevant,
	"rejected client connection":             irrelevant,

	"prober detected unhealthy status": failure,
	"health check for peer":            failure,
	"became inactive":                  failure,
	"failed to reach the peer":         failure,
	"failed to get cluster response":   failure,
	"could not get cluster response":   failure,
	"failed to resolve URL Host":       failure,
	"failed resolving host":            failure,
	"cluster ID mismatch":              failure,
	"is starting a new election":       failure,
	"failed to publish local member":   failure,
	"publish error":                    failure,
	"flag provided but not defined":    failure,
	"error verifying flags":            failure,
	"failed to verify flags":           failure,
	`"level":"fatal"`:                  failure,
	`"level":"panic"`:                  failure,
	" C | ":                            failure,

	"became active":          recovery,
	"elected leader":         recovery,
	"published local member": recovery,

	"etcd Version: ": start,
	`"etcd-version"`: start,
}

var (
	// The groups are the address, the SANs and the resolver's error.
	noDNSName = regexp.MustCompile(`tls: "+([^\s"]+)"+ does not match any of DNSNames(?: \[([^\]]*)\])?( \(lookup [^()]*)?`)
	// With only IP SANs the error is that of crypto/x509, which a failed dial logs as well.
	noIPAddress = regexp.MustCompile(`x509: certificate is valid for [^"]*?, not ([0-9a-fA-F:.]+)(?:[")\s]|$)`)
	remoteAddr  = regexp.MustCompile(`(?:remote-addr"*[:=] ?"*|from "+)([0-9a-zA-Z.:%\[\]]+:\d+)`)
	tlsError    = regexp.MustCompile(`(?:(?:remote error|tls|x509|transport): |client certificate authentication failed)[^"]{0,300}`)
	dialError   = regexp.MustCompile(tlsError.String() + `|(?:(?:dial|read|write) tcp|lookup |http: |EOF|context deadline)[^"]{0,300}`)
	otherError  = regexp.MustCompile(`(?:"error":"|not defined: | C \| )([^"]{0,300})`)
	sourcePort  = regexp.MustCompile(`:\d+->`)
	release     = regexp.MustCompile(`^\D*(\d+\.\d+\.\d+)`)
	timestamp   = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)`)
)

// A mention is a message at an offset in a line.
type mention struct {
	at      int
	message string
}

// mentions finds the messages in a line, in order. A regular expression would be many times slower.
func mentions(line string) []mention {
	var found []mention
	for message := range events {
		for at := 0; ; at += len(message) {
			i := strings.Index(line[at:], message)
			if i < 0 {
				break
			}
			at += i
			found = append(found, mention{at, message})
		}
	}
	// Of two that begin at one offset, the longer counts.
	slices.SortFunc(found, func(a, b mention) int { return cmp.Or(a.at-b.at, len(b.message)-len(a.message)) })
	return slices.CompactFunc(found, func(a, b mention) bool { return a.at == b.at })
}

// unescape drops the escapes of quotes, and undoes what a ticket or chat does to a pasted log.
var unescape = strings.NewReplacer(`\`, "", "\u00a0", " ", "\u201c", `"`, "\u201d", `"`)

// addLine cuts a line at each message, since it may hold many records.
func (s *Summary) addLine(line string) {
	s.HasText = s.HasText || strings.TrimSpace(line) != ""
	line = unescape.Replace(line)
	found := mentions(line)
	if len(found) == 0 && !strings.Contains(line, "DNSNames") {
		return
	}
	when, _ := time.Parse(time.RFC3339, timestamp.FindString(line)) // zero if there is none
	var previous mention
	for _, next := range append(found, mention{at: len(line)}) {
		s.addRecord(previous.message, line[previous.at:next.at], when)
		previous = next
	}
}

// addRecord reads text that begins with msg, or with no known message if that is "".
func (s *Summary) addRecord(msg, text string, at time.Time) {
	refusals := noDNSName.FindAllStringSubmatch(text, -1)
	for _, match := range refusals {
		// A member that stops cancels its lookups, and logs each as a mismatch although DNS had no say.
		if !strings.HasSuffix(match[3], " canceled") {
			s.addRefusal(match[1], strings.Fields(strings.ReplaceAll(match[2], `"`, " ")), match[3] != "", at)
		}
	}
	if msg == "" || len(refusals) > 0 {
		return
	}
	switch events[msg] {
	case rejection:
		s.addRejection(text, at)
	case failure:
		cause := dialError.FindString(text)
		if other := otherError.FindStringSubmatch(text); cause == "" && other != nil {
			cause = other[1]
		}
		s.addFailure(describe(msg, cause), netip.Addr{}, at)
	case recovery:
		s.Recovery = true
		for i := range s.Refusals {
			s.Refusals[i].Recovered = true
		}
		for i := range s.Failures {
			s.Failures[i].Recovered = true
		}
	case start:
		if match := release.FindStringSubmatch(text); match != nil {
			s.Version = match[1]
		}
	}
}

// addRejection leaves out a connection that was merely cut, as a TCP probe's is.
func (s *Summary) addRejection(text string, at time.Time) {
	if match := noIPAddress.FindStringSubmatch(text); match != nil {
		s.addRefusal(match[1], nil, false, at)
		return
	}
	cause, remote := tlsError.FindString(text), remoteAddr.FindStringSubmatch(text)
	if cause == "" || remote == nil {
		return
	}
	if from, err := netip.ParseAddrPort(remote[1]); err == nil {
		s.addFailure(describe("rejected connection", cause), from.Addr().WithZone("").Unmap(), at)
	}
}

// describe joins a message and its error, without the envelope and what differs between repeats.
func describe(msg, cause string) string {
	if strings.ContainsAny(msg, `"|`) {
		msg = "fatal error"
	}
	for _, suffix := range []string{" (possibly because of", " (prober", ": current time"} {
		cause, _, _ = strings.Cut(cause, suffix)
	}
	return strings.TrimSuffix(msg+": "+sourcePort.ReplaceAllString(strings.TrimRight(cause, ") "), "->"), ": ")
}

func (o *Occurrences) add(at time.Time) {
	o.Count, o.Recovered = o.Count+1, false
	if at.After(o.Last) {
		o.Last = at
	}
}

func (s *Summary) addRefusal(address string, dnsNames []string, lookupFailed bool, at time.Time) {
	addr, err := netip.ParseAddr(address)
	if err != nil {
		return
	}
	addr = addr.WithZone("").Unmap()
	i := slices.IndexFunc(s.Refusals, func(r Refusal) bool { return r.Addr == addr })
	if i < 0 {
		if i = len(s.Refusals); i == MaxAddresses {
			s.Overflow = true
			return
		}
		s.Refusals = append(s.Refusals, Refusal{Addr: addr})
	}
	r := &s.Refusals[i]
	r.add(at)
	r.DNSNames, r.LookupFailed = dnsNames, lookupFailed
}

func (s *Summary) addFailure(text string, from netip.Addr, at time.Time) {
	i := slices.IndexFunc(s.Failures, func(f Failure) bool { return f.Text == text && f.From == from })
	if i < 0 {
		s.Failures = append(s.Failures[max(0, len(s.Failures)+1-maxFailures):], Failure{Text: text, From: from})
		i = len(s.Failures) - 1
	}
	s.Failures[i].add(at)
}
