package diagnose

import "strings"

// A Code names a kind of finding.
type Code string

// The catalogue. Each code has a section in docs/troubleshooting.md.
var (
	codeCertUnusable      = define("cert-unusable", "The certificate fails the TLS handshake, whatever its names.")
	codeUntrusted         = define("untrusted", "The certificate does not lead to a CA that the members trust.")
	codeCertNotAllowed    = define("cert-not-allowed", "The members admit only certificates with certain names (--peer-cert-allowed-cn, --peer-cert-allowed-hostname), and this one has none of them.")
	codeNoSANs            = define("no-sans", "The certificate has no SANs. Programs built with Go 1.15 or later ignore the Common Name, so no peer or client can verify a member.")
	codeShortWildcard     = define("short-wildcard", "The certificate's wildcard lacks the cluster domain. etcd compares it with the PTR, which is a full name, so it never matches.")
	codeWrongDomain       = define("wrong-domain", "The certificate is for another cluster domain.")
	codeMemberNotCovered  = define("member-not-covered", "The certificate is not valid for a member's own name, so peers cannot dial it and clients cannot fail over to it.")
	codeEtcdTooOld        = define("etcd-too-old", "etcd before 3.2.5 asks for no PTR, so no wildcard SAN matches, and podptr cannot help.")
	codeSchemeMismatch    = define("scheme-mismatch", "One side of a connection between peers speaks TLS, and the other plain HTTP.")
	codeNotAMember        = define("not-a-member", "A pod is no member of the Service.")
	codeNoPTR             = define("no-ptr", "A member's address has no PTR, which a wildcard SAN needs.")
	codeForeignPTR        = define("foreign-ptr", "A member's address has a PTR that is not the member's name.")
	codeMultiplePTRs      = define("multiple-ptrs", "An address has several names, as when a second Service selects the pod. Official builds of etcd try them all; builds with cgo, glibc and Java see only one, at random.")
	codeNoAddress         = define("no-address", "A member's name does not resolve to it, so peers cannot dial it.")
	codeDNSUnreachable    = define("dns-unreachable", "The members cannot reach DNS on port 53, so they cannot look each other up.")
	codeSourceRewritten   = define("source-rewritten", "Connections reach etcd from an address that is no pod's, such as a tunnel's or gateway's, and DNS cannot fix that.")
	codePodptrMissing     = define("podptr-missing", "A new member connects before the kubelet reports its address. Without podptr it has no PTR then, is refused, and exits.")
	codeLateAddress       = define("late-address", "The kubelet reports a pod's address only when all its containers have started, so a new member can be refused although podptr runs.")
	codeNoCluster         = define("no-cluster", "No member has data, and each is told to join an existing cluster (--initial-cluster-state=existing), so there is none to join. DNS and certificates are not the cause.")
	codeMemberListDiffers = define("member-list-differs", "A new member's --initial-cluster has more or fewer members than the cluster that it joins. DNS and certificates are not the cause.")
	codeUnexplained       = define("unexplained", "The members are failing, and nothing that was checked explains it.")
)

// catalogue has the sentence that a finding begins with, unless its rule has a better one.
var catalogue = map[Code]string{}

func define(c Code, sentence string) Code {
	catalogue[c] = sentence
	return c
}

// because returns the code's sentence, continued by a cause.
func (c Code) because(cause string) string {
	return strings.TrimSuffix(catalogue[c], ".") + ": " + cause + "."
}
