package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/terminal"
	"github.com/podptr/podptr/internal/membership"
)

// code names a kind of finding. Each has a section in docs/troubleshooting.md.
type code string

const (
	codeCertUnusable     code = "cert-unusable"
	codeNoSANs           code = "no-sans"
	codeShortWildcard    code = "short-wildcard"
	codeWrongDomain      code = "wrong-domain"
	codeMemberNotCovered code = "member-not-covered"
	codeNotAMember       code = "not-a-member"
	codeNoPTR            code = "no-ptr"
	codeForeignPTR       code = "foreign-ptr"
	codeMultiplePTRs     code = "multiple-ptrs"
	codeNoAddress        code = "no-address"
	codeSourceRewritten  code = "source-rewritten"
	codePodptrMissing    code = "podptr-missing"
)

// severity is error where etcd refuses a member as things stand, and warning where it may.
type severity string

const (
	severityError   severity = "error"
	severityWarning severity = "warning"
)

func errorIf(refused bool) severity {
	if refused {
		return severityError
	}
	return severityWarning
}

// A Finding is one cause. The first line of Message states it and the others are evidence. In Fix,
// the indented lines are for pasting.
type Finding struct {
	Code     code     `json:"code"`
	Severity severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
}

// A diagnosis collects findings, so that a cause shared by many members is told once.
type diagnosis struct {
	*inquiry
	findings []Finding // without evidence
	evidence map[Finding][]string
	failed   map[*member]bool
}

// add records f about m, which may be nil. Text from outside belongs in evidence, which is escaped.
func (d *diagnosis) add(f Finding, m *member, evidence ...string) {
	if !slices.Contains(d.findings, f) {
		d.findings = append(d.findings, f)
	}
	for _, line := range evidence {
		if line = terminal.Escape(line); !slices.Contains(d.evidence[f], line) {
			d.evidence[f] = append(d.evidence[f], line)
		}
	}
	if m != nil && f.Severity == severityError {
		d.failed[m] = true
	}
}

func diagnose(in *inquiry) *report {
	d := &diagnosis{inquiry: in, evidence: map[Finding][]string{}, failed: map[*member]bool{}}
	for _, m := range in.members {
		if m.accepting != nil {
			d.diagnoseCertificates(m)
		}
		if m.reason != membership.Member {
			d.diagnoseMembership(m) // whatever DNS lacks follows from this
			continue
		}
		for _, o := range m.observations {
			d.diagnosePTRs(m, o)
			d.diagnoseAddress(m, o)
		}
	}
	d.diagnoseRefusals()
	d.diagnoseServers()

	r := &report{Findings: []Finding{}, Refusals: append([]refusal{}, in.refusals...), Notes: in.notes}
	for _, m := range in.members {
		r.Members = append(r.Members, d.rows(m)...)
	}
	for _, f := range d.findings {
		if f.Code == codeNoAddress && f.Severity == severityWarning && d.hasError(f.Code) {
			continue // what it warns of has happened
		}
		f.Message = strings.Join(append([]string{f.Message}, d.evidence[f]...), "\n")
		r.Findings = append(r.Findings, f)
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) }) // errors first
	return r
}

func (d *diagnosis) hasError(c code) bool {
	return slices.ContainsFunc(d.findings, func(f Finding) bool { return f.Code == c && f.Severity == severityError })
}

// refused reports whether etcd's check of the source address fails with any server's answers.
func (m *member) refused() bool {
	return slices.ContainsFunc(m.observations, func(o observation) bool { return !o.accepted })
}

// rows returns a row for each address. Where servers disagree it has the PTRs of all, and a SAN
// only if each leads to one.
func (d *diagnosis) rows(m *member) []row {
	v := verdictAccepted
	switch {
	case m.accepting == nil && d.failed[m]:
		v = verdictDNSBad
	case d.failed[m]:
		v = verdictRefused
	case len(m.addrs) == 0:
		v = verdictPending
	case m.accepting == nil:
		v = verdictDNSOK
	}
	if len(m.addrs) == 0 {
		return []row{{Name: m.pod.Name, PTRs: []string{}, Verdict: v}}
	}
	var rows []row
	for _, addr := range m.addrs {
		r := row{Name: m.pod.Name, Address: addr, PTRs: []string{}, Verdict: v}
		var sans []string
		for _, o := range m.observations {
			if o.addr == addr {
				r.PTRs, sans = append(r.PTRs, o.ptrs...), append(sans, o.san)
			}
		}
		slices.Sort(r.PTRs)
		r.PTRs = slices.Compact(r.PTRs)
		if !slices.Contains(sans, "") {
			r.SAN = terminal.Escape(sans[0])
		}
		rows = append(rows, r)
	}
	return rows
}
