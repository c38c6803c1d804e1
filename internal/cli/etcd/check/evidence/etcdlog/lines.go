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
	irrelevant event = iota
	rejection        // the accepting side gave up a connection
	failure          // the dialling side did, or there is no leader
	fatal            // etcd exits
	recovery
	start
)

const (
	rejected      = "rejected "
	newElection   = "is starting a new election"
	peerConnected = "became active"
)

// events has the messages of each. A record means the first that it has.
var events = []struct {
	event
	messages []string
}{
	{fatal, []string{
		`"level":"fatal"`, `"level":"panic"`, "\tfatal\t", "\tpanic\t", " C | ", "panic: ",
		"flag provided but not defined", "error verifying flags", "failed to verify flags", "the member has been permanently removed",
	}},
	{irrelevant, []string{"rejected connection on client endpoint", "rejected client connection"}},
	{rejection, []string{"rejected connection", "rejected peer connection"}},
	{failure, []string{
		"prober detected unhealthy status", "health check for peer", "became inactive", "failed to reach the peer", "cluster ID mismatch",
		"failed to get cluster response", "could not get cluster response", "failed to resolve URL Host", "failed resolving host",
		newElection, "failed to publish local member", "publish error",
	}},
	{recovery, []string{peerConnected, "elected leader", "changed leader", "published local member"}},
	{start, []string{"etcd Version: ", `"etcd-version"`}},
}

var (
	// ownLine matches the source of a line that the server has written, in JSON or in text. etcdctl's errors name these packages too.
	ownLine = regexp.MustCompile(`(?:etcdmain|etcdserver|embed|rafthttp|mvcc)/\w+\.go:\d|[A-Z] \| (?:etcdmain|etcdserver|embed|rafthttp|mvcc)\b`)
	// betweenRecords matches the gap between two JSON objects, and the time that begins a record in text.
	betweenRecords = regexp.MustCompile(`\}\W{0,4}\{|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6} [A-Z] \|`)
	// noPeerAnswered matches the reasons for an exit that leave the cause to the failures before them.
	// "discovery failed" is not among them: etcd puts that before nearly every error at its start.
	noPeerAnswered = regexp.MustCompile(`cannot fetch cluster info|incompatible with current running cluster`)

	// The groups are the address, the SANs and the resolver's error.
	noDNSName = regexp.MustCompile(`tls: "+([^\s"]+)"+ does not match any of DNSNames(?: \[([^\]]*)\])?( \(lookup [^()]*)?`)
	// With only IP SANs the error is that of crypto/x509, which a failed dial logs as well.
	noIPAddress = regexp.MustCompile(`x509: certificate is valid for [^"]*?, not ([0-9a-fA-F:.]+)(?:[")\s]|$)`)
	remoteAddr  = regexp.MustCompile(`(?:remote-addr"*[:=] ?"*|from "+)([0-9a-zA-Z.:%\[\]]+:\d+)`)
	tlsError    = regexp.MustCompile(`(?:(?:remote error|tls|x509|transport): |client certificate authentication failed)[^"]{0,300}`)
	dialError   = regexp.MustCompile(tlsError.String() + `|(?:(?:dial|read|write) tcp|lookup |http: |EOF|context deadline)[^"]{0,300}`)
	errorField  = regexp.MustCompile(`(?s)"error":"(.*?)(?:"\s*,\s*"[\w-]+":|"\s*\}|"?$)`) // it may have quotes of its own
	msgField    = regexp.MustCompile(`"msg":"([^"]{0,300})`)
	sourcePort  = regexp.MustCompile(`:\d+->`)
	release     = regexp.MustCompile(`^\D*(\d+\.\d+\.\d+)`)
	// Outside UTC, etcd writes the offset without RFC 3339's colon.
	timestamp = regexp.MustCompile(`(\d{4}-\d\d-\d\d)[T ]([\d:.]+)(?:(Z)|([+-]\d\d):?(\d\d))`)
)

// eventIn returns what text means, and by which message. A regular expression would be many times slower.
func eventIn(text string) (_ event, message string) {
	for _, e := range events {
		if i := slices.IndexFunc(e.messages, func(m string) bool { return strings.Contains(text, m) }); i >= 0 {
			return e.event, e.messages[i]
		}
	}
	return irrelevant, ""
}

// normalize drops the escapes of quotes and the spaces of pretty JSON, and undoes what a ticket or chat does to a pasted log.
var normalize = strings.NewReplacer(`\`, "", `": "`, `":"`, "\u00a0", " ", "\u201c", `"`, "\u201d", `"`)

// addLine reads a line, which may hold many records.
func (s *Summary) addLine(line string) {
	line = strings.TrimSpace(normalize.Replace(line))
	s.HasText = s.HasText || line != ""
	s.FromEtcd = s.FromEtcd || (strings.Contains(line, ".go:") || strings.Contains(line, " | ")) && ownLine.MatchString(line)
	if _, message := eventIn(line); message == "" && !strings.Contains(line, "DNSNames") {
		return
	}
	lineTime := timeIn(line)
	for record := range strings.SplitSeq(betweenRecords.ReplaceAllString(line, "\x00$0"), "\x00") {
		s.addRecord(record, cmp.Or(timeIn(record), lineTime))
	}
}

// timeIn returns the first time in text, or zero.
func timeIn(text string) (at time.Time) {
	if match := timestamp.FindStringSubmatch(text); match != nil {
		at, _ = time.Parse("2006-01-0215:04:05Z0700", strings.Join(match[1:], ""))
	}
	return at
}

func (s *Summary) addRecord(record string, at time.Time) {
	event, message := eventIn(record)
	// Every failure between peers is etcd's own, also in a program that embeds it and has another format.
	s.FromEtcd = s.FromEtcd || event == rejection || event == failure || event == recovery
	refusals := noDNSName.FindAllStringSubmatch(record, -1)
	for _, match := range refusals {
		// A member that stops cancels its lookups, and logs each as a mismatch although DNS had no say.
		if !strings.HasSuffix(match[3], " canceled") {
			s.addRefusal(match[1], strings.Fields(strings.ReplaceAll(match[2], `"`, " ")), match[3] != "", at)
		}
	}
	// The details usually follow the message, but precede it where a collector has sorted the keys.
	before, after, _ := strings.Cut(record, message)
	details := after + `"` + before
	cause := cmp.Or(dialError.FindString(details), Shorten(firstGroup(errorField, record)))
	switch msg := firstGroup(msgField, record); {
	case len(refusals) > 0:
	case event == rejection:
		s.addRejection(details, at)
	case event == failure:
		s.addFailure(describe(message, cause), netip.Addr{}, at)
		if message == newElection {
			s.Leadership = Electing
		}
	case event == fatal && msg != "":
		s.addExit(strings.TrimSuffix(msg+": "+firstGroup(errorField, record), ": "), at)
	case event == fatal:
		s.addExit(strings.TrimPrefix(message, " C | ")+after, at)
	case event == start:
		s.Version, s.Exited, s.Leadership = cmp.Or(firstGroup(release, after), s.Version), false, Starting
	case event == recovery:
		s.Recovery = true
		if message != peerConnected {
			s.Leadership = HasLeader
		}
		for i := range s.Refusals {
			s.Refusals[i].Recovered = true
		}
		for i := range s.Failures {
			s.Failures[i].Recovered = true
		}
	}
}

func (s *Summary) addExit(reason string, at time.Time) {
	if !s.Exited {
		s.Exited, s.Exit = true, Exit{Reason: Shorten(reason), NoPeerAnswered: noPeerAnswered.MatchString(reason)}
		for _, f := range s.Failures {
			if s.Exit.NoPeerAnswered && !f.From.IsValid() && !noPeerAnswered.MatchString(f.Text) {
				s.Exit.Attempts = append(s.Exit.Attempts, f.Text)
			}
		}
	}
	s.addFailure(Shorten(reason), netip.Addr{}, at)
}

// Shorten cuts the middle out of a long error. The end stays, since Go puts the cause last.
func Shorten(text string) string {
	const head, tail = 120, 280
	if len(text) <= head+tail {
		return text
	}
	return strings.ToValidUTF8(text[:head]+" ... "+text[len(text)-tail:], "")
}

// firstGroup returns that of the first match, or "".
func firstGroup(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// addRejection leaves out a connection that was merely cut, as a TCP probe's is.
func (s *Summary) addRejection(text string, at time.Time) {
	if addr := firstGroup(noIPAddress, text); addr != "" {
		s.addRefusal(addr, nil, false, at)
	} else if from, err := netip.ParseAddrPort(firstGroup(remoteAddr, text)); err == nil && tlsError.MatchString(text) {
		s.addFailure(describe("rejected connection", tlsError.FindString(text)), from.Addr().WithZone("").Unmap(), at)
	}
}

// describe joins a message and its error, without the envelope and what differs between repeats.
func describe(msg, cause string) string {
	for _, suffix := range []string{" (possibly because of", " (prober", ": current time"} {
		cause, _, _ = strings.Cut(cause, suffix)
	}
	return strings.TrimSuffix(msg+": "+sourcePort.ReplaceAllString(strings.TrimRight(cause, ") "), "->"), ": ")
}

func (o *Occurrences) add(at time.Time) {
	o.Count, o.Recovered = o.Count+1, false
	if o.First.IsZero() || !at.IsZero() && at.Before(o.First) {
		o.First = at
	}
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
	f := Failure{Text: text, From: from}
	if i := slices.IndexFunc(s.Failures, func(f Failure) bool { return f.Text == text && f.From == from }); i >= 0 {
		f = s.Failures[i]
		s.Failures = slices.Delete(s.Failures, i, i+1)
	}
	f.add(at)
	s.Failures = append(s.Failures[max(0, len(s.Failures)+1-maxFailures):], f)
}
