package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// proof says how far a fault is proved.
type proof int

const (
	// A risk may never bite, or rests on something that could not be read.
	risk proof = iota
	// A likely fault rests on settings or files that the running etcd may not have loaded.
	likely
	// A certain fault will refuse the next connection.
	certain
)

func certainIf(proved bool) proof {
	if proved {
		return certain
	}
	return risk
}

// proofFor is the proof of a fault that keeps m from its peers by all that was read. Settings that cannot be seen
// may excuse it, and so may another DNS server, or having no peer. A given certificate is judged without excuses.
func proofFor(e etcd, m *member) proof {
	if e.Given.Cert != nil || m.Etcd.Transparent() && !e.StandIn && !alone(e.Facts) {
		return certain
	}
	return likely
}

// A fault is what a rule reports. Its texts may come from the cluster: they are escaped at the end.
type fault struct {
	code     Code
	proof    proof
	member   *member // whom it would keep out, if that is one member
	reasons  lines   // in place of the catalogue's sentence
	evidence lines
	fix      steps
	// mayPass is set if DNS may only have yet to catch up with a new member.
	mayPass bool
	// harmsNow is set if the fault is seen to harm members that run.
	harmsNow bool

	severity Severity // set by weigh
}

type (
	lines = []string
	step  = remedy.Step
	steps = []step
)

var say, look = remedy.Say, remedy.Look

func (f fault) isError() bool { return f.severity == Error }

func indexOfError(faults []fault, c Code) int {
	return slices.IndexFunc(faults, func(f fault) bool { return f.code == c && f.isError() })
}

// findings makes one of each code, errors first. A warning goes into the error of its code, so that one fix fixes both.
func findings(faults []fault) []Finding {
	faults = slices.Clone(faults)
	slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(a.severity, b.severity) })
	var merged []fault
	for _, f := range faults {
		i := slices.IndexFunc(merged, func(other fault) bool { return other.code == f.code })
		if i < 0 {
			i, merged = len(merged), append(merged, fault{code: f.code, severity: f.severity})
		}
		merged[i].merge(f)
	}
	all := []Finding{}
	for _, f := range merged {
		var fix lines
		for _, s := range f.fix {
			fix = append(fix, s.Print("  ")...)
		}
		message := append(lines{strings.Join(f.reasons, " ")}, f.evidence...)
		all = append(all, Finding{Code: f.code, Severity: f.severity, Message: strings.Join(escape(message), "\n"), Fix: strings.Join(escape(fix), "\n")})
	}
	return all
}

// merge adds what other has and f lacks.
func (f *fault) merge(other fault) {
	if other.reasons == nil {
		other.reasons = lines{catalogue[other.code]}
	}
	f.reasons, f.evidence = appendNew(f.reasons, other.reasons...), appendNew(f.evidence, other.evidence...)
	for _, s := range other.fix {
		if i := slices.IndexFunc(f.fix, s.SameInstruction); i >= 0 {
			f.fix[i].Lines, f.fix[i].Notes = appendNew(f.fix[i].Lines, s.Lines...), appendNew(f.fix[i].Notes, s.Notes...)
		} else {
			s.Lines, s.Notes = appendNew(nil, s.Lines...), slices.Clone(s.Notes)
			f.fix = append(f.fix, s)
		}
	}
}

func escape(texts lines) (escaped lines) {
	for _, text := range texts {
		escaped = append(escaped, cmdutil.Escape(text))
	}
	return escaped
}

// appendNew appends those texts that list does not have yet.
func appendNew(list lines, texts ...string) lines {
	for _, text := range texts {
		if !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}
