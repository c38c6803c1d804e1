package diagnose

import (
	"cmp"
	"fmt"
	dnshealth "github.com/podptr/podptr/internal/cli/health"
	"regexp"
	"slices"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
)

// This file has the rules that go by the failures in the logs alone, so that failures which go on always give an error.

// maxQuotes is how many different failures a finding quotes from the logs.
const maxQuotes = 8

func causeInLog(e etcd) []fault {
	return namedCauses(e, slices.DeleteFunc(slices.Clone(e.failures), func(text string) bool { return isHarmlessMiss(e, text) }))
}

var missingName = regexp.MustCompile(`lookup ([^\s:]+).*no such host`)

// isHarmlessMiss reports whether text is about a name that is missing only because a member is down, or that is missing no longer.
func isHarmlessMiss(e etcd, text string) bool {
	match := missingName.FindStringSubmatch(text)
	if match == nil || len(e.down) == 0 {
		return false
	}
	isLastWord := slices.ContainsFunc(e.down, func(m *member) bool { return slices.Contains(lastWords(m), text) })
	owner := e.Find(func(m *member) bool { return e.IsMemberName(m, match[1]) })
	if !isLastWord || owner == nil {
		return !isLastWord
	}
	resolvesNow := len(owner.Lookups) > 0 && !slices.ContainsFunc(owner.Lookups, func(o lookup) bool { return !o.DialledResolves })
	return e.isDown(owner) || resolvesNow && !slices.ContainsFunc(e.Nameservers, func(n *evidence.Nameserver) bool { return n.StandIn })
}

// namedCauses returns a fault for each cause that etcd's own errors name.
func namedCauses(e etcd, failures lines) (faults []fault) {
	var names, byAddress steps
	for _, m := range e.Members {
		names = append(names, fixNames(e, m)...)
		if m.Pod.Spec.HostNetwork {
			byAddress = append(byAddress, say("Add the nodes' addresses to the peer certificate as IP SANs, and restart the members."))
		} else {
			byAddress = append(byAddress, dialByName(e, m)...)
		}
	}
	// A member's last error is at the top of the report already.
	quote := func(text string) string {
		if m := e.Find(func(m *member) bool { return e.isDown(m) && lastError(m) == text }); m != nil {
			return "the last error of " + m.Pod.Name + " says so"
		}
		return "etcd logs: " + text
	}
	quotesOf := func(pattern string) (quotes lines) {
		for _, text := range failures {
			if regexp.MustCompile(pattern).MatchString(text) && len(quotes) < maxQuotes {
				quotes = append(quotes, quote(text))
			}
		}
		return quotes
	}
	add := func(c Code, pattern string, fix ...step) {
		if quotes := quotesOf(pattern); quotes != nil {
			faults = append(faults, fault{code: c, proof: likely, evidence: quotes, fix: fix})
		}
	}
	add(codeUntrusted, `unknown authority|unknown certificate authority`, fixTrust)
	add(codeCertNotAllowed, `client certificate authentication failed`, say("Reissue the peer certificate with that name, or correct the setting on every member."))
	add(codeCertUnusable, `has expired|expired certificate`, say("Replace whichever has expired, the peer certificate or its CA, and restart the members."))
	add(codeCertUnusable, `incompatible key usage`, fixUsage)
	add(codeNoSANs, `legacy Common Name|not valid for any names`, names...)
	add(codeMemberNotCovered, `certificate is valid for`, names...)
	add(codeMemberNotCovered, `doesn't contain any IP SANs`, byAddress...)
	if quotes := quotesOf(`does not look like a TLS handshake|HTTP response to HTTPS client|malformed HTTP response`); quotes != nil {
		faults = append(faults, schemeMismatch(e, quotes))
	}
	add(codeDNSUnreachable, `lookup .*(udp |i/o timeout)`, reachDNS(e)...)
	add(codeNoAddress, `lookup .*(no such host|server misbehaving)`,
		say(`If no pod has that name, start it (a new StatefulSet needs podManagementPolicy: Parallel), or take it out of --initial-cluster and "etcdctl member list". `+
			"If one has, see that the pods' dnsPolicy leads to cluster DNS."))
	return faults
}

// reachDNS goes by what is seen to stand between the members and their nameserver.
func reachDNS(e etcd) steps {
	if i := slices.IndexFunc(e.Nameservers, func(n *evidence.Nameserver) bool { return n.NoServiceAt != "" }); i >= 0 {
		e = e.through(e.Nameservers[i])
	}
	switch blocked := dnshealth.Blocked(e.Route.Advisor, e.Route.Asked); {
	case e.NoServiceAt != "" && e.Route.Standalone.Present():
		return steps{say("The pods' dnsConfig names " + e.NoServiceAt + ", which is no Service's address."), e.Route.NameInDNSConfig(e.Service.Namespace)}
	case e.NoServiceAt != "":
		return steps{say("The pods' dnsConfig names " + e.NoServiceAt + ", which is no Service's address. Give them a nameserver that answers, or dnsPolicy: ClusterFirst, and replace them.")}
	case len(blocked) > 0:
		return blocked[0].Explained()
	}
	return steps{look("Let the members reach their nameserver on port 53, over UDP and TCP. See whether a NetworkPolicy denies egress, and that the DNS pods run:",
		e.Route.Kubectl("-n "+e.Service.Namespace+" get networkpolicies"))}
}

// unexplained is for members that run. While one is down, what the others log is an effect.
func unexplained(e etcd) []fault {
	if e.state != Fails || len(e.down) > 0 {
		return nil
	}
	f := quoteFailures(e, refusalsThatAre(e.Facts, evidence.Ongoing), e.failures)
	f.proof = certain
	return []fault{f}
}

// causeInOldLog is for a --log file that ends badly. A certificate that was seen to be sound suggests that the file is out of date.
func causeInOldLog(e etcd) []fault {
	if anyRace(e) || e.Any(func(m *member) bool { return m.Accepting != nil }) {
		return nil
	}
	return namedCauses(e, failuresThatAre(e.Facts, evidence.Unconfirmed))
}

func unexplainedOldLog(e etcd) []fault {
	// Other addresses than the members' have findings of their own.
	refusals := slices.DeleteFunc(refusalsThatAre(e.Facts, evidence.Unconfirmed), func(r evidence.Refusal) bool { return r.Source != evidence.OwnerMember })
	f := quoteFailures(e, refusals, failuresThatAre(e.Facts, evidence.Unconfirmed))
	if e.state == Fails || anyRace(e) || len(f.evidence) == 0 {
		return nil
	}
	f.reasons = lines{"The log ends in failures, and what was checked does not explain them. It may be out of date."}
	return []fault{f}
}

func quoteFailures(e etcd, refusals []evidence.Refusal, failures lines) fault {
	m := cmp.Or(e.Find(func(m *member) bool { return !runsEtcd(m) }), e.Members[0])
	f := fault{code: codeUnexplained, fix: steps{look("Read the members' logs. A timeout or a refused connection points to a NetworkPolicy, a wrong port, or a member that is down.", logsCommand(e, m))}}
	for _, r := range refusals {
		f.evidence = append(f.evidence, fmt.Sprintf("%s does not match any of DNSNames %q", r.Addr, r.DNSNames))
	}
	if len(refusals) > 0 {
		f.fix = append(f.fix, say("The members may get other answers than cluster DNS gives, from a node's cache or by their dnsPolicy: check that server with --dns."))
	}
	f.evidence = append(f.evidence, failures...)
	f.evidence = f.evidence[:min(len(f.evidence), maxQuotes)]
	return f
}

func logsCommand(e etcd, m *member) string {
	return e.Route.Kubectl(fmt.Sprintf("-n %s logs %s -c %s", e.Service.Namespace, m.Pod.Name, m.Status().Name))
}
