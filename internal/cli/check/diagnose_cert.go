package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/check/peer"
	"github.com/podptr/podptr/internal/membership"
)

const (
	reasonNoSANs     = "The certificate has no SANs. Programs built with Go 1.15 or later ignore the Common Name, so no peer or client can verify a member."
	reasonNotCovered = "The certificate is not valid for a member's own name, so peers cannot dial it and clients cannot fail over to it."
)

func (d *diagnosis) diagnoseNames(m *member) {
	if !peer.HasSANs(m.accepting.Certificate) {
		evidence := fmt.Sprintf("%s has only the Common Name %q", m.accepting.origin, m.accepting.Subject.CommonName)
		if m.accepting.IsCA {
			evidence += ", and is a CA: is it the right file?"
		}
		// Old builds of etcd still go by the Common Name.
		d.add(newFault(codeNoSANs, d.errorUnlessWorking(), reasonNoSANs, d.reissue("peer", m, hosts(m.dialled))), m, evidence)
		return
	}
	d.diagnosePeerNames(m)

	// Clients may be meant to come through another Service, so this is never an error.
	for _, u := range m.etcd.URLs("advertise-client-urls") {
		if host := u.Hostname(); u.Scheme == "https" && m.serving != nil && !m.serving.Equal(m.accepting.Certificate) && !m.serving.covers(host) {
			d.add(newFault(codeMemberNotCovered, severityWarning,
				"The certificate for clients is not valid for a member's advertised name, so a client cannot fail over to that member.",
				d.reissue("server", m, []string{host})), m, m.serving.describe(), m.pod.Name+" advertises "+host)
		}
	}
}

// diagnosePeerNames covers both directions: the member's peers check its name when they dial it,
// and its address when it dials them.
func (d *diagnosis) diagnosePeerNames(m *member) {
	dialable := d.dialable(m)
	// The certificate is to blame for a refusal if the right PTR would not cure it.
	_, matchesPTR := peer.MatchName(m.dialling.DNSNames, d.name(m))
	refused := m.refused() || d.servers == nil && slices.ContainsFunc(m.addrs, d.current.refuses)
	unmatched := refused && !matchesPTR
	if dialable && !unmatched {
		return
	}

	level, reissue := severityError, d.reissue("peer", m, hosts(m.dialled))
	if !unmatched {
		level = d.severityOfURLs(m)
	}
	isNamed := m.pod.Name + " is " + d.name(m)
	form, otherDomain := d.aliasForm(m), d.otherDomain(m)
	switch {
	case !matchesPTR && otherDomain != "":
		reason := fmt.Sprintf("The certificate is for the cluster domain %s, but this cluster's is %s.", otherDomain, d.domain)
		d.add(newFault(codeWrongDomain, level, reason, reissue), m, m.dialling.describe())
	case unmatched && form != "":
		f := newFault(codeShortWildcard, level,
			"The certificate's wildcard lacks the cluster domain. etcd compares it with the PTR, which is a full name, so it never matches.", reissue)
		if dialable {
			f.fix = append(f.fix, d.orSetOption(fmt.Sprintf("alias %s %s/%s", form, d.service.Namespace, d.subdomain(m)))...)
		}
		d.add(f, m, m.dialling.describe(), isNamed)
	case !dialable:
		if len(m.dialled) > 0 {
			isNamed = m.pod.Name + " is dialled as " + strings.Join(hosts(m.dialled), ", ")
		}
		d.add(newFault(codeMemberNotCovered, level, reasonNotCovered, reissue), m, m.accepting.describe(), isNamed)
	case len(m.lacks) == 0:
		d.add(newFault(codeMemberNotCovered, level,
			"No SAN matches a member's full name, which etcd compares letter for letter, or resolves to its address.", reissue), m, m.dialling.describe(), isNamed)
	}
}

// dialable reports whether peers that dial m accept its certificate's names, as far as can be told.
func (d *diagnosis) dialable(m *member) bool {
	if len(m.dialled) > 0 {
		return slices.ContainsFunc(hosts(m.dialled), m.accepting.covers)
	}
	// It may be dialled by any of its names, by address or, if it has no name, in ways unknown.
	return slices.ContainsFunc(d.ownNames(m), m.accepting.covers) || len(m.addrs) > 0 && m.accepting.covers(m.addrs[0].String()) || len(m.lacks) > 0
}

// severityOfURLs is that of a fault in the URLs by which m is dialled. A cluster that has formed goes
// by the URLs in its data, so the settings are beyond doubt only if both agree on a name of m's own.
func (d *diagnosis) severityOfURLs(m *member) severity {
	if dialled := hosts(m.dialled); len(dialled) > 0 && slices.Equal(dialled, hosts(m.advertised)) && d.isOwnName(m, dialled[0]) {
		return severityError
	}
	return d.errorUnlessWorking()
}

// aliasForm returns the argument of the alias that would make a wildcard match, or "".
func (d *diagnosis) aliasForm(m *member) string {
	wildcards := slices.DeleteFunc(slices.Clone(m.dialling.DNSNames), func(san string) bool { return !peer.IsWildcard(san) })
	for i, name := range d.shortNames(m) {
		if _, ok := peer.MatchName(wildcards, name); ok {
			return string(membership.AliasForms[i])
		}
	}
	return ""
}

// otherDomain returns a cluster domain in which the certificate would match, or "".
func (d *diagnosis) otherDomain(m *member) string {
	for _, domain := range d.domainsOf(m.dialling.DNSNames...) {
		if _, ok := peer.MatchName(m.dialling.DNSNames, d.shortNames(m)[0]+"."+domain); ok && domain != d.domain {
			return domain
		}
	}
	return ""
}

// reissue gives the SANs to add: the wildcard that PTRs match, and one for each other host by which
// m is dialled, unless that is in a cluster domain which does not exist here.
func (d *diagnosis) reissue(kind string, m *member, hosts []string) step {
	sans := []string{"*." + d.zone(m)}
	for _, host := range hosts {
		switch _, parent, _ := strings.Cut(host, "."); {
		case d.isOwnName(m, host):
			sans = append(sans, "*."+strings.TrimSuffix(parent, "."))
		case len(d.domainsOf(host)) == 0 || d.domainsOf(host)[0] == d.domain:
			sans = append(sans, host)
		}
	}
	return do("Reissue the "+kind+" certificate with these among its SANs, and restart the members:", sans...)
}
