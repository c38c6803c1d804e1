package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// A Report is the result for one etcd. Its JSON is an interface: add to it, but rename nothing.
type Report struct {
	State  State  `json:"state"`
	Quorum Quorum `json:"quorum"`
	// Down has the members in which etcd does not run.
	Down     []Outage  `json:"down"`
	Members  []Row     `json:"members"`
	Findings []Finding `json:"findings"`
	Refusals []Refusal `json:"refusals"`
	Notes    []string  `json:"notes"`
	// AnnouncedBy is the pod network that announces addresses, or "".
	AnnouncedBy string `json:"announcedBy"`

	// Unseen says what could not be seen although the result depends on it, or is nil.
	Unseen error `json:"-"`
	// NeedsDNS is false for an etcd whose members neither dial each other by name nor look up addresses.
	NeedsDNS bool `json:"-"`
}

// A Row is one address of a member.
type Row struct {
	Name    string      `json:"name"`
	State   MemberState `json:"state"`
	Address netip.Addr  `json:"address"`
	PTRs    []string    `json:"ptrs"` // in the master-file form, which escapes control characters
	SAN     string      `json:"san"`
	Verdict string      `json:"verdict"`
}

// MemberState says whether etcd runs in a member.
type MemberState string

// The states of a member.
const (
	MemberRunning  MemberState = "running"
	MemberStarting MemberState = "starting"
	MemberDown     MemberState = "down"
	MemberUnknown  MemberState = "unknown"
)

// An Outage is a member that is down.
type Outage struct {
	Name      string `json:"name"`
	Status    string `json:"status"`    // of its container or pod
	LastError string `json:"lastError"` // empty if none could be read
}

// A Finding is one kind of fault, for all members that have it. The first line of Message gives the
// reasons, and the others are evidence. In Fix, the indented lines are for pasting.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
}

// Severity is Error where members fail or would be refused as things stand, and Warning where they may.
type Severity string

// The severities, which sort in this order.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// A Refusal is an address that the logs show as refused.
type Refusal struct {
	Address netip.Addr            `json:"address"`
	Count   int                   `json:"count"`
	Source  evidence.AddressOwner `json:"source"`
	Name    string                `json:"name"` // of the pod or node
}

// Count returns the number of findings that have a severity.
func (r *Report) Count(s Severity) int {
	return len(slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Severity != s }))
}

func newReport(e etcd, faults []fault) *Report {
	r := &Report{State: e.state, Quorum: quorumOf(e), Down: []Outage{}, Findings: findings(faults), Refusals: []Refusal{}, Notes: escape(notes(e)), Unseen: e.unseen, NeedsDNS: needsDNS(e), AnnouncedBy: e.AnnouncedBy}
	for _, refusal := range e.Refusals {
		r.Refusals = append(r.Refusals, Refusal{refusal.Addr, refusal.Count, refusal.Source, refusal.Owner})
	}
	for _, m := range e.Members {
		failed := isRefused(e, m) || slices.ContainsFunc(faults, func(f fault) bool { return f.member == m && f.isError() })
		r.Members = append(r.Members, rows(m, stateOf(e, m), verdict(e, m, failed))...)
	}
	for _, m := range e.down {
		r.Down = append(r.Down, Outage{m.Pod.Name, cmdutil.Escape(whyDown(e.Facts, m)), cmdutil.Escape(lastError(m))})
	}
	return r
}

func stateOf(e etcd, m *member) MemberState {
	switch {
	case e.isDown(m):
		return MemberDown
	case runsEtcd(m):
		return MemberRunning
	case !hadTime(e.Facts, m) && m.Etcd.Likeness > 0:
		return MemberStarting
	}
	return MemberUnknown
}

// verdict is what etcd would make of a member or, without its certificate, whether DNS has what a wildcard needs.
func verdict(e etcd, m *member, failed bool) string {
	unnamed := slices.ContainsFunc(m.Lookups, func(o lookup) bool { return !slices.Contains(o.PTRs, e.Name(m)) })
	switch uncertified := m.MayHaveCertificate() && m.Accepting == nil && len(m.Unloadable) == 0; {
	case uncertified && (failed || unnamed && e.state != Works):
		return "dns-bad"
	case failed:
		return "refused"
	case lacksAddress(m):
		return "pending"
	case e.Servers == nil:
		return "unchecked"
	case uncertified && !unnamed:
		return "dns-ok"
	}
	return "accepted"
}

// rows returns a row for each address. Where servers disagree it has the PTRs of all, and a SAN
// only if each leads to one.
func rows(m *member, state MemberState, verdict string) (rows []Row) {
	if lacksAddress(m) {
		return []Row{{Name: m.Pod.Name, State: state, PTRs: lines{}, Verdict: verdict}}
	}
	for _, addr := range m.Addrs {
		r := Row{Name: m.Pod.Name, State: state, Address: addr, PTRs: lines{}, Verdict: verdict}
		var sans lines
		for _, o := range m.Lookups {
			if o.Addr == addr {
				r.PTRs, sans = appendNew(r.PTRs, o.PTRs...), append(sans, o.SAN)
			}
		}
		if slices.Sort(r.PTRs); len(sans) > 0 && !slices.Contains(sans, "") {
			r.SAN = cmdutil.Escape(sans[0])
		}
		rows = append(rows, r)
	}
	return rows
}

// notes adds, to what was read, what follows from the members' settings and which of them stay unknown.
func notes(e etcd) lines {
	all := slices.Clone(e.Notes)
	for _, m := range e.Members {
		if m.Etcd.ConfigErr != nil {
			all = append(all, fmt.Sprintf("etcd's settings are unknown: %v.", m.Etcd.ConfigErr))
		}
		switch skips := m.Etcd.SkipsAddressCheck(nil); {
		case m.Security == etcdpod.PlainHTTP:
			all = append(all, "Peers use plain HTTP, so etcd checks no certificate and no address.")
		case m.Security == etcdpod.AutoTLS:
			all = append(all, "Peers use auto-TLS, so etcd checks no certificate and no address.")
		case m.Security == etcdpod.ServerTLS:
			all = append(all, "Peers are not asked for a certificate, so etcd checks no address.")
		case skips && m.ChecksAddresses():
			all = append(all, fmt.Sprintf("etcd %s does not heed the setting that is meant to skip the check of a peer's address.", m.Release))
		case skips && e.ChecksAddresses():
			all = append(all, m.Pod.Name+" is told to skip the check of a peer's address, but other members are not.")
		case skips && m.Release == nil:
			all = append(all, "The members are told to skip the check of a peer's address. Whether their release knows that flag could not be told.")
		case skips:
			all = append(all, "The members are told to skip the check of a peer's address.")
		case m.Security == etcdpod.UnknownSecurity:
			all = append(all, "Could not tell whether peers use mutual TLS. To have it judged as if they do, give the certificate with --cert or --secret.")
		}
	}
	if unknown := e.PodNames(func(m *member) bool { return len(m.Dialled) == 0 }); unknown != "" {
		all = append(all, "Could not tell the peer URLs of "+unknown+". Their full names were tried.")
	}
	if e.Any(func(m *member) bool { return needsPTR(e, m) }) {
		all = append(all, remedy.Announcements(e.AnnouncedBy))
	}
	if forwardsElsewhere(e) {
		all = append(all, "Cluster DNS forwards the pods' reverse zone. Whether that server runs podptr is unknown.")
	}
	all = append(all, map[State]string{
		Works: "etcd works: it runs in every member, and no failure between peers goes on.", Fails: "etcd fails.", Unknown: "Could not tell whether etcd works.",
	}[e.state])
	if e.state == Fails {
		all = append(all, map[Quorum]string{
			QuorumKept: "etcd still has quorum: a member has a leader.", QuorumLost: "etcd has no quorum: no member has a leader.", QuorumUnknown: "Could not tell whether etcd has quorum.",
		}[quorumOf(e)])
	}
	return appendNew(nil, all...)
}
