package diagnose

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/etcd/check/peer"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/membership"
)

// peerNames judges the SANs in both directions: the member's peers check its name when they dial it,
// and its address when it dials them.
func peerNames(e etcd, m *member) []fault {
	if m.Accepting == nil {
		return nil
	}
	f := fault{code: codeMemberNotCovered, proof: proofFor(e, m), fix: fixNames(e, m)}
	if !peer.HasSANs(m.Accepting.Certificate) {
		f.code, f.evidence = codeNoSANs, lines{fmt.Sprintf("%s has only the Common Name %q", m.Accepting.Origin, m.Accepting.Subject.CommonName)}
		if e.Given.Cert == nil { // old builds of etcd still go by the Common Name
			f.proof = likely
		}
		if m.Accepting.IsCA {
			f.evidence[0] += ", and is a CA: is it the right file?"
		}
		return []fault{f}
	}
	// The certificate is to blame for a refusal if the right records in DNS would not cure it.
	_, matchesPTR := peer.MatchName(m.Dialling.DNSNames, e.Name(m))
	refusedForItsSANs := func(o lookup) bool { return o.Refused && (o.Named || !listsMemberName(e, m)) }
	unmatched := !matchesPTR && (slices.ContainsFunc(m.Lookups, refusedForItsSANs) || e.Servers == nil && isRefused(e, m) && !listsMemberName(e, m))
	dialable := dialable(e, m)
	switch {
	case !dialable && !unmatched && e.Given.Cert == nil:
		f.proof = proofOfURLs(e, m)
	case dialable && !unmatched && !matchesPTR && e.Servers == nil: // an alias or an exact name may make up for a short wildcard
		f.proof, unmatched = risk, needsPTR(e, m) && aliasForm(e, m) != "" && !listsMemberName(e, m)
	}
	f.evidence = lines{m.Dialling.String(), m.Pod.Name + " is " + e.Name(m)}
	switch form, domain := aliasForm(e, m), otherDomain(e, m); {
	case dialable && !unmatched:
		return nil
	case !matchesPTR && domain != "" && e.Servers != nil:
		f.code, f.evidence = codeWrongDomain, f.evidence[:1]
		f.reasons = lines{fmt.Sprintf("The certificate is for the cluster domain %s, but this cluster's is %s.", domain, e.Domain)}
	case unmatched && form != "":
		if f.code = codeShortWildcard; dialable {
			f.fix = append(f.fix, orAlias(e, m, form)...)
		}
	case !dialable:
		if f.evidence[0] = m.Accepting.String(); len(m.Dialled) > 0 {
			f.evidence[1] = m.Pod.Name + " is dialled as " + strings.Join(m.Dialled, ", ")
		}
	case m.WhyNotMember != "":
		return nil // it has no name for a SAN to match
	default:
		f.reasons = lines{"No SAN matches a member's full name, which etcd compares letter for letter, or resolves to its address."}
	}
	return []fault{f}
}

// listsMemberName reports whether a SAN is exactly one of the member's names, full or short. etcd resolves those, so they need no PTR.
func listsMemberName(e etcd, m *member) bool {
	return slices.ContainsFunc(m.Dialling.DNSNames, func(san string) bool { return e.IsMemberName(m, san) })
}

func orAlias(e etcd, m *member, form string) steps {
	return orSetOption(e, "alias", form, e.Service.Namespace+"/"+e.Subdomain(m))
}

// passesOnlyByLookup returns a fault if no PTR of m matches its certificate, so that it passes only once some SAN
// resolves to it. podptr cannot bring that forward for a new member. The boolean is false otherwise.
func passesOnlyByLookup(e etcd, m *member) (fault, bool) {
	matches := func(name string) bool { _, ok := peer.MatchName(m.Dialling.DNSNames, name); return ok }
	if m.Dialling == nil || !needsPTR(e, m) || matches(e.Name(m)) || listsMemberName(e, m) ||
		slices.ContainsFunc(m.Lookups, func(o lookup) bool { return slices.ContainsFunc(o.PTRs, matches) }) {
		return fault{}, false
	}
	f := fault{code: codeMemberNotCovered, fix: fixNames(e, m), evidence: lines{m.Dialling.String()},
		reasons: lines{"No SAN matches a member's full name, so a new member passes only once another SAN resolves to it, which is usually too late."}}
	if form := aliasForm(e, m); form != "" {
		f.code, f.reasons, f.fix = codeShortWildcard, nil, append(f.fix, orAlias(e, m, form)...)
	}
	return f, true
}

// clientNames finds only risks, since clients may be meant to come through another Service.
func clientNames(e etcd, m *member) (faults []fault) {
	if m.Accepting == nil || m.Serving == nil || m.Serving.Equal(m.Accepting.Certificate) {
		return nil
	}
	for _, u := range m.Etcd.URLs("advertise-client-urls") {
		if host := u.Hostname(); u.Scheme == "https" && !m.Serving.Covers(host) {
			faults = append(faults, fault{code: codeMemberNotCovered,
				reasons:  lines{"The certificate for clients is not valid for a member's advertised name, so a client cannot fail over to that member."},
				evidence: lines{m.Serving.String(), m.Pod.Name + " advertises " + host}, fix: steps{reissue(e, "server", m, lines{host})}})
		}
	}
	return faults
}

// wouldBeRefused reports whether etcd's check of the source address fails with any server's answers.
func wouldBeRefused(m *member) bool {
	return slices.ContainsFunc(m.Lookups, func(o lookup) bool { return o.Refused })
}

// dialable reports whether peers that dial m accept its certificate's names, as far as can be told.
func dialable(e etcd, m *member) bool {
	if len(m.Dialled) > 0 {
		return slices.ContainsFunc(m.Dialled, m.Accepting.Covers)
	}
	// It may be dialled by any of its names, by address or, if it has no name, in ways unknown.
	return slices.ContainsFunc(e.MemberNames(m), m.Accepting.Covers) || len(m.Addrs) > 0 && m.Accepting.Covers(m.Addrs[0].String()) || m.WhyNotMember != ""
}

// proofOfURLs is that of a fault in the URLs by which m is dialled. A cluster that has formed goes
// by the URLs in its data, so the settings are beyond doubt only if both agree on a name of m's own.
func proofOfURLs(e etcd, m *member) proof {
	if len(m.Dialled) > 0 && slices.Equal(m.Dialled, m.Advertised) && e.IsMemberName(m, m.Dialled[0]) {
		return proofFor(e, m)
	}
	return likely
}

// aliasForm returns the argument of the alias that would make a wildcard match, or "".
func aliasForm(e etcd, m *member) string {
	wildcards := slices.DeleteFunc(slices.Clone(m.Dialling.DNSNames), func(san string) bool { return !peer.IsWildcard(san) })
	for i, name := range e.MemberNames(m)[1:] {
		if _, ok := peer.MatchName(wildcards, name); ok {
			return string(membership.AliasForms[i])
		}
	}
	return ""
}

// otherDomain returns a cluster domain in which the certificate would match, or "".
func otherDomain(e etcd, m *member) string {
	for _, domain := range e.DomainsOf(m.Dialling.DNSNames...) {
		if _, ok := peer.MatchName(m.Dialling.DNSNames, e.MemberNames(m)[1]+"."+domain); ok && domain != e.Domain {
			return domain
		}
	}
	return ""
}

// fixNames has m's certificate fit the URLs by which it is dialled. No certificate can keep up with a pod's address.
func fixNames(e etcd, m *member) steps {
	if m.Pod.Spec.HostNetwork || !slices.ContainsFunc(m.Addrs, func(addr netip.Addr) bool { return slices.Contains(m.Dialled, addr.String()) }) {
		return steps{reissue(e, "peer", m, slices.Concat(m.Dialled, uncoveredHosts(e, m)))}
	}
	return dialByName(e, m)
}

var notValidFor = regexp.MustCompile(`certificate is valid for .*, not ([\w.-]*\w)`)

// uncoveredHosts returns the hosts that etcd's errors miss in m's certificate. A cluster that has formed dials
// the URLs in its data, which its settings may no longer show.
func uncoveredHosts(e etcd, m *member) (hosts lines) {
	for _, failure := range e.Failures {
		match := notValidFor.FindStringSubmatch(failure.Text)
		if match != nil && (e.IsMemberName(m, match[1]) || !e.Any(func(other *member) bool { return e.IsMemberName(other, match[1]) })) {
			hosts = appendNew(hosts, match[1])
		}
	}
	return hosts
}

func dialByName(e etcd, m *member) steps {
	if m.Accepting != nil && m.Accepting.Covers(e.Name(m)) {
		return peerURLFix(e, m)
	}
	return append(peerURLFix(e, m), reissue(e, "peer", m, nil))
}

// reissue gives the SANs to add: the wildcard that PTRs match, and one for each other host by which
// m is dialled, unless that is in a cluster domain which does not exist here.
func reissue(e etcd, kind string, m *member, hosts []string) step {
	sans := []string{"*." + e.Zone(m)}
	for _, host := range hosts {
		switch _, parent, _ := strings.Cut(host, "."); {
		case e.IsMemberName(m, host):
			sans = append(sans, "*."+strings.TrimSuffix(parent, "."))
		case len(e.DomainsOf(host)) == 0 || e.DomainsOf(host)[0] == e.Domain:
			sans = append(sans, host)
		}
	}
	return remedy.Reissue.Step(kind).With(sans...)
}
