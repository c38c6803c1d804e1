package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/podptr/podptr/internal/cli/cmdutil"
)

// A diagnosis collects faults, so that each kind is told once for all members.
type diagnosis struct {
	*inquiry // a copy
	faults   []*fault
	failed   map[*member]bool
	// raced is set if a refusal is put down to an address that DNS did not know yet.
	raced bool
}

func diagnose(in *inquiry) *report {
	d := &diagnosis{inquiry: new(*in), failed: map[*member]bool{}}
	for _, m := range in.members {
		d.diagnoseCertificates(m)
		if len(m.lacks) > 0 {
			d.diagnoseMembership(m) // whatever DNS lacks follows from this
			continue
		}
		for _, o := range m.observations {
			d.diagnosePTRs(m, o)
			d.diagnoseAddress(m, o)
		}
	}
	d.diagnoseRefusals()
	d.diagnoseRisks()
	d.diagnoseSymptoms()
	return d.report()
}

// add records f about m, which may be nil.
func (d *diagnosis) add(f fault, m *member, evidence ...string) {
	// Settings that cannot be seen may excuse any fault.
	if m != nil && !m.etcd.Transparent() && f.severity == severityError {
		f.severity = d.errorUnlessWorking()
	}
	if m != nil && f.severity == severityError {
		d.failed[m] = true
	}
	same := d.find(f.code, f.severity)
	if same == nil {
		same = &fault{code: f.code, severity: f.severity}
		d.faults = append(d.faults, same)
	}
	f.evidence = evidence
	same.merge(f)
}

// errorUnlessWorking is the severity of a fault that rests on settings which the running etcd may
// not go by. Members that are seen to work overrule it, unless a given certificate is on trial.
func (d *diagnosis) errorUnlessWorking() severity {
	return errorIf(!d.seenWorking() || d.given.cert != nil)
}

func (d *diagnosis) find(c code, s severity) *fault {
	if i := slices.IndexFunc(d.faults, func(f *fault) bool { return f.code == c && f.severity == s }); i >= 0 {
		return d.faults[i]
	}
	return nil
}

func (d *diagnosis) hasErrors() bool {
	return slices.ContainsFunc(d.faults, func(f *fault) bool { return f.severity == severityError })
}

func (d *diagnosis) report() *report {
	r := &report{Findings: []Finding{}, Refusals: append([]refusal{}, d.refusals...), Notes: d.notes, incomplete: d.incomplete}
	for _, m := range d.members {
		r.Members = append(r.Members, d.rows(m)...)
	}
	if pending := d.podNames(func(m *member) bool { return len(m.addrs) == 0 }); pending != "" {
		r.incomplete = fmt.Errorf("could not check %s: no address yet", pending)
	}
	// A warning goes into the error of its kind, so that one fix mends both.
	for _, f := range d.faults {
		if worse := d.find(f.code, severityError); worse != nil && worse != f {
			worse.merge(*f)
		}
	}
	for _, f := range d.faults {
		if f.severity == severityError || d.find(f.code, severityError) == nil {
			r.Findings = append(r.Findings, f.finding())
		}
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) }) // errors first
	return r
}

// rows returns a row for each address. Where servers disagree it has the PTRs of all, and a SAN
// only if each leads to one.
func (d *diagnosis) rows(m *member) []row {
	v, uncertified := verdictAccepted, m.verifiesCertificates() && m.accepting == nil && len(m.unloadable) == 0
	switch {
	case uncertified && d.failed[m]:
		v = verdictDNSBad
	case d.failed[m]:
		v = verdictRefused
	case len(m.addrs) == 0:
		v = verdictPending
	case d.servers == nil:
		v = verdictUnchecked
	case uncertified:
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
		if len(sans) > 0 && !slices.Contains(sans, "") {
			r.SAN = cmdutil.Escape(sans[0])
		}
		rows = append(rows, r)
	}
	return rows
}
