package diagnose

import "strings"

// A Code names a kind of finding.
type Code string

const (
	codeCertUnusable     Code = "cert-unusable"
	codeUntrusted        Code = "untrusted"
	codeCertNotAllowed   Code = "cert-not-allowed"
	codeNoSANs           Code = "no-sans"
	codeShortWildcard    Code = "short-wildcard"
	codeWrongDomain      Code = "wrong-domain"
	codeMemberNotCovered Code = "member-not-covered"
	codeEtcdTooOld       Code = "etcd-too-old"
	codeSchemeMismatch   Code = "scheme-mismatch"
	codeNotAMember       Code = "not-a-member"
	codeNoPTR            Code = "no-ptr"
	codeForeignPTR       Code = "foreign-ptr"
	codeMultiplePTRs     Code = "multiple-ptrs"
	codeNoAddress        Code = "no-address"
	codeSourceRewritten  Code = "source-rewritten"
	codePodptrMissing    Code = "podptr-missing"
	codeLateAddress      Code = "late-address"
	codeUnexplained      Code = "unexplained"
)

// catalogue has every code, with the sentence that a finding begins with unless its rule has a better one.
// Each code has a section in docs/troubleshooting.md.
var catalogue = map[Code]string{
	codeCertUnusable:     "The certificate fails the TLS handshake, whatever its names.",
	codeUntrusted:        "The certificate does not lead to a CA that the members trust.",
	codeCertNotAllowed:   "The members admit only certificates with certain names (--peer-cert-allowed-cn, --peer-cert-allowed-hostname), and this one has none of them.",
	codeNoSANs:           "The certificate has no SANs. Programs built with Go 1.15 or later ignore the Common Name, so no peer or client can verify a member.",
	codeShortWildcard:    "The certificate's wildcard lacks the cluster domain. etcd compares it with the PTR, which is a full name, so it never matches.",
	codeWrongDomain:      "The certificate is for another cluster domain.",
	codeMemberNotCovered: "The certificate is not valid for a member's own name, so peers cannot dial it and clients cannot fail over to it.",
	codeEtcdTooOld:       "etcd before 3.2.5 asks for no PTR, so no wildcard SAN matches, and podptr cannot help.",
	codeSchemeMismatch:   "One side of a connection between peers speaks TLS, and the other plain HTTP.",
	codeNotAMember:       "A pod is no member of the Service.",
	codeNoPTR:            "A member's address has no PTR, which a wildcard SAN needs.",
	codeForeignPTR:       "A member's address has a PTR that is not the member's name.",
	codeMultiplePTRs:     "An address has several names, as when a second Service selects the pod. Official builds of etcd try them all; builds with cgo, glibc and Java see only one, at random.",
	codeNoAddress:        "A member's name does not resolve to it, so peers cannot dial it.",
	codeSourceRewritten:  "Connections reach etcd from an address that is no pod's, such as a tunnel's or gateway's, and DNS cannot fix that.",
	codePodptrMissing:    "A new member connects before the kubelet reports its address. Without podptr it has no PTR then, is refused, and exits.",
	codeLateAddress:      "The kubelet reports a pod's address only when all its containers have started, so a new member can be refused although podptr runs.",
	codeUnexplained:      "The members are failing, and nothing that was checked explains it.",
}

// because returns the code's sentence, continued by a cause.
func (c Code) because(cause string) string {
	return strings.TrimSuffix(catalogue[c], ".") + ": " + cause + "."
}
