package check

import (
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
)

// code names a kind of finding. Each has a section in docs/troubleshooting.md.
type code string

const (
	codeCertUnusable     code = "cert-unusable"
	codeUntrusted        code = "untrusted"
	codeCertNotAllowed   code = "cert-not-allowed"
	codeNoSANs           code = "no-sans"
	codeShortWildcard    code = "short-wildcard"
	codeWrongDomain      code = "wrong-domain"
	codeMemberNotCovered code = "member-not-covered"
	codeEtcdTooOld       code = "etcd-too-old"
	codeSchemeMismatch   code = "scheme-mismatch"
	codeNotAMember       code = "not-a-member"
	codeNoPTR            code = "no-ptr"
	codeForeignPTR       code = "foreign-ptr"
	codeMultiplePTRs     code = "multiple-ptrs"
	codeNoAddress        code = "no-address"
	codeSourceRewritten  code = "source-rewritten"
	codePodptrMissing    code = "podptr-missing"
	codeLateAddress      code = "late-address"
	codeUnexplained      code = "unexplained"
)

// severity is error where members fail or would be refused as things stand, and warning where they may.
type severity string

const (
	severityError   severity = "error"
	severityWarning severity = "warning"
)

func errorIf(failing bool) severity {
	if failing {
		return severityError
	}
	return severityWarning
}

// A Finding is one kind of fault, for all members that have it. The first line of Message gives the
// reasons, and the others are evidence. In Fix, the indented lines are for pasting.
type Finding struct {
	Code     code     `json:"code"`
	Severity severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
}

// A fault is a finding in the making. Its texts may come from the cluster: they are escaped at the end.
type fault struct {
	code     code
	severity severity
	reasons  []string
	evidence []string
	fix      []step
}

type step = clusterdns.Step

var do = clusterdns.Do

// newFault returns a fault with one reason.
func newFault(c code, s severity, reason string, fix ...step) fault {
	return fault{code: c, severity: s, reasons: []string{reason}, fix: fix}
}

// merge adds what other has and f lacks.
func (f *fault) merge(other fault) {
	f.reasons, f.evidence = appendNew(f.reasons, other.reasons...), appendNew(f.evidence, other.evidence...)
	for _, s := range other.fix {
		if i := slices.IndexFunc(f.fix, func(own step) bool { return own.Text == s.Text }); i >= 0 {
			f.fix[i].Lines = appendNew(f.fix[i].Lines, s.Lines...)
		} else {
			f.fix = append(f.fix, do(s.Text, appendNew(nil, s.Lines...)...))
		}
	}
}

func (f *fault) finding() Finding {
	var fix []string
	for _, s := range f.fix {
		fix = append(fix, s.Text)
		for _, text := range s.Lines {
			for line := range strings.SplitSeq(text, "\n") {
				fix = append(fix, "  "+line)
			}
		}
	}
	message := append([]string{strings.Join(f.reasons, " ")}, f.evidence...)
	return Finding{Code: f.code, Severity: f.severity, Message: escapeLines(message), Fix: escapeLines(fix)}
}

func escapeLines(lines []string) string {
	for i, line := range lines {
		lines[i] = cmdutil.Escape(line)
	}
	return strings.Join(lines, "\n")
}
