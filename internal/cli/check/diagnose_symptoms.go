package check

import (
	"errors"
	"fmt"
	"regexp"
)

// maxQuotes is how many different failures a finding quotes from the logs.
const maxQuotes = 8

// A loggedCause is a fault that etcd's own error names.
type loggedCause struct {
	pattern *regexp.Regexp
	fault
}

func (d *diagnosis) loggedCauses() []loggedCause {
	m := d.members[0]
	reissue := d.reissue("peer", m, hosts(m.dialled))
	cause := func(pattern string, c code, reason string, fix step) loggedCause {
		return loggedCause{regexp.MustCompile(pattern), newFault(c, severityError, reason, fix)}
	}
	return []loggedCause{
		cause(`unknown authority|unknown certificate authority`, codeUntrusted, "The members do not trust the CA of a peer's certificate.", fixTrust),
		cause(`client certificate authentication failed`, codeCertNotAllowed,
			"A certificate lacks the Common Name of --peer-cert-allowed-cn, or the SAN of --peer-cert-allowed-hostname.",
			do("Reissue the peer certificate with that name, or correct the flag on every member.")),
		cause(`has expired|expired certificate|incompatible key usage`, codeCertUnusable, "A certificate fails the TLS handshake, whatever its names.", fixUsage),
		cause(`legacy Common Name|not valid for any names`, codeNoSANs, reasonNoSANs, reissue),
		cause(`certificate is valid for|doesn't contain any IP SANs`, codeMemberNotCovered, reasonNotCovered, reissue),
		cause(`does not look like a TLS handshake|HTTP response to HTTPS client|malformed HTTP response`, codeSchemeMismatch,
			"One side of a connection between peers speaks TLS, and the other plain HTTP.",
			do(`Use one scheme in --listen-peer-urls, --initial-advertise-peer-urls and --initial-cluster. A member that has data keeps its old URLs: change those with "etcdctl member update".`)),
		cause(`lookup .*(no such host|server misbehaving)`, codeNoAddress, "A member dials a name that does not resolve.",
			do(`If no pod has that name, start it (a new StatefulSet needs podManagementPolicy: Parallel), or take it out of --initial-cluster and "etcdctl member list". `+
				"If one has, see that the pods' dnsPolicy leads to cluster DNS.")),
	}
}

// diagnoseSymptoms lets the evidence have the last word: failures that go on always give an error.
func (d *diagnosis) diagnoseSymptoms() {
	explained := d.hasErrors()
	d.addLoggedCauses(d.current.failures, explained)
	if d.current.any() && !d.hasErrors() {
		d.addUnexplained(severityError, "The members are failing, and nothing that was checked explains it.", d.current)
	}
	if d.unconfirmed.any() && !d.hasErrors() && !d.raced {
		d.diagnoseUnconfirmed()
	}
}

// diagnoseUnconfirmed is for a --log file that ends badly, although all that was checked is sound.
func (d *diagnosis) diagnoseUnconfirmed() {
	// A certificate that was seen to be sound suggests that the log is out of date.
	if !d.anyMember(func(m *member) bool { return m.accepting != nil }) {
		d.addLoggedCauses(d.unconfirmed.failures, false)
	}
	left := symptoms{failures: d.unconfirmed.failures}
	for _, r := range d.unconfirmed.refusals {
		if d.memberAt(r.Addr) != nil { // the others have findings of their own
			left.refusals = append(left.refusals, r)
		}
	}
	if d.hasErrors() || !left.any() {
		return
	}
	d.addUnexplained(severityWarning, "The log ends in failures, and what was checked does not explain them. It may be out of date.", left)
	// Whether a refused member would pass now has been checked. Whether other failures recur has not.
	if len(left.failures) > 0 {
		d.incomplete = errors.New("could not tell whether the failures in the log have ended")
	}
}

// addLoggedCauses makes a finding of each failure that names its cause. If the trouble is explained
// already, many are just its effects, so they only serve as evidence for findings of their kind.
func (d *diagnosis) addLoggedCauses(failures []string, explained bool) {
	for _, cause := range d.loggedCauses() {
		var quotes []string
		for _, text := range failures {
			if cause.pattern.MatchString(text) && len(quotes) < maxQuotes {
				quotes = append(quotes, "etcd logs: "+text)
			}
		}
		if same := d.find(cause.code, severityError); same != nil {
			same.merge(fault{evidence: quotes})
		} else if !explained && len(quotes) > 0 {
			d.add(cause.fault, nil, quotes...)
		}
	}
}

func (d *diagnosis) addUnexplained(s severity, reason string, seen symptoms) {
	var evidence []string
	for _, r := range seen.refusals {
		evidence = append(evidence, fmt.Sprintf("%s does not match any of DNSNames %q", r.Addr, r.DNSNames))
	}
	evidence = append(evidence, seen.failures...)
	fix := []step{do("Read the members' logs. A timeout or a refused connection points to a NetworkPolicy, a wrong port, or a member that is down.",
		fmt.Sprintf("kubectl -n %s logs %s -c %s", d.service.Namespace, d.members[0].pod.Name, d.members[0].etcd.Container.Name))}
	if len(seen.refusals) > 0 {
		fix = append(fix, do("The members may get other answers than cluster DNS gives, from a node's cache or by their dnsPolicy: check that server with --dns."))
	}
	d.add(newFault(codeUnexplained, s, reason, fix...), nil, evidence[:min(len(evidence), maxQuotes)]...)
}
