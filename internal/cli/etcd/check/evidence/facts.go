// Package evidence does all of check's I/O. It reads the API, the members' logs and peer ports, DNS and
// the user's files, and returns plain data. What that data means is for package diagnose to say.
package evidence

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/kube/mounts"
	"github.com/podptr/podptr/internal/membership"
)

// Facts are all that could be learnt about the etcd behind one Service.
type Facts struct {
	Now     time.Time
	Service *corev1.Service
	Members []*Member
	Given   Given
	// StatefulSet is the one that makes the members, or nil if there is none or it cannot be read.
	StatefulSet *appsv1.StatefulSet
	// AnnouncedBy is the pod network that has announced a member's address, or "".
	AnnouncedBy string

	Refusals []Refusal
	Failures []Failure
	// Recovering is set if, in the last seconds, a peer connected or a leader was elected.
	Recovering bool

	Domain string // the cluster's, without a trailing dot
	// Nameservers has one for each that some member asks.
	Nameservers []*Nameserver
	// Nameserver stands for them all in advice. It has the Servers of all. If there are none, DNSErr says why.
	Nameserver
	DNSErr error

	Notes []string // what was read, and what could not be
}

// A gatherer fills in Facts.
type gatherer struct {
	*Facts
	*Reader
	objects *mounts.Reader
	pods    []corev1.Pod // those that may be members, as they are now
	dialers map[*Resolver]dialer
}

// look is one try of [Reader.Gather].
func (r *Reader) look(ctx context.Context, service *corev1.Service, pods []corev1.Pod) (*Facts, error) {
	g := &gatherer{
		Facts:  &Facts{Now: time.Now(), Service: service, Given: r.given},
		Reader: r, objects: mounts.NewReader(r.cluster.Client.CoreV1(), service.Namespace), pods: pods, dialers: map[*Resolver]dialer{},
	}
	if err := g.findMembers(ctx); err != nil {
		return nil, err
	}
	g.readLogs(ctx)
	g.traceRefusals(ctx)
	g.probePeerPorts(ctx)
	g.findCertificates(ctx)
	if g.DNSErr = g.findServers(); g.DNSErr == nil {
		g.DNSErr = g.observe(ctx)
	}
	if g.DNSErr != nil {
		g.Servers, g.Domain = nil, g.likelyDomains()[0]
		for _, n := range g.Nameservers {
			n.Servers = nil
		}
		g.note("DNS could not be checked: %v. The cluster domain was taken to be %s.", g.DNSErr, g.Domain)
	}
	return g.Facts, context.Cause(ctx)
}

func (g *gatherer) note(format string, args ...any) {
	g.Notes = append(g.Notes, fmt.Sprintf(format, args...))
}

// Any reports whether some member matches.
func (f *Facts) Any(match func(*Member) bool) bool { return slices.ContainsFunc(f.Members, match) }

// All reports whether every member matches.
func (f *Facts) All(match func(*Member) bool) bool {
	return !f.Any(func(m *Member) bool { return !match(m) })
}

// Find returns the first member that matches, or nil.
func (f *Facts) Find(match func(*Member) bool) *Member {
	if i := slices.IndexFunc(f.Members, match); i >= 0 {
		return f.Members[i]
	}
	return nil
}

// PodNames lists the members that match, for a message.
func (f *Facts) PodNames(match func(*Member) bool) string { return Names(f.Those(match)) }

// Those returns the members that match.
func (f *Facts) Those(match func(*Member) bool) []*Member {
	return slices.DeleteFunc(slices.Clone(f.Members), func(m *Member) bool { return !match(m) })
}

// Names lists members, for a message.
func Names(members []*Member) string {
	var names []string
	for _, m := range members {
		names = append(names, m.Pod.Name)
	}
	return strings.Join(names, ", ")
}

// MemberAt returns the member that has addr, or nil.
func (f *Facts) MemberAt(addr netip.Addr) *Member {
	return f.Find(func(m *Member) bool { return slices.Contains(podAddrs(m.Pod), addr) })
}

// ChecksAddresses reports whether some member compares a peer's address with its certificate.
func (f *Facts) ChecksAddresses() bool { return f.Any((*Member).ChecksAddresses) }

// WithoutPTRs returns a member that runs etcd 3.2.0 to 3.2.4, which check addresses but only resolve the SANs, or nil.
func (f *Facts) WithoutPTRs() *Member {
	return f.Find(func(m *Member) bool { return m.ChecksAddresses() && m.olderThan("3.2.5") })
}

// Name is the member's name in DNS, or the one that it would have as a member.
func (f *Facts) Name(m *Member) string { return m.Hostname() + "." + f.Zone(m) }

// Subdomain is the Service that should name the member: the one that is being checked if the peer URLs say so, and else the pod's subdomain.
func (f *Facts) Subdomain(m *Member) string {
	if m.PeerService == f.Service.Name {
		return m.PeerService
	}
	return cmp.Or(m.Pod.Spec.Subdomain, f.Service.Name)
}

// Zone is the member's name without its first label.
func (f *Facts) Zone(m *Member) string {
	return f.Subdomain(m) + "." + f.Service.Namespace + ".svc." + f.Domain
}

// MemberNames are the member's full name, and then those by which the search path finds it, in the order of membership.AliasForms.
func (f *Facts) MemberNames(m *Member) []string {
	names := []string{f.Name(m)}
	for _, form := range membership.AliasForms {
		names = append(names, form.Of(strings.TrimSuffix(f.Name(m), ".svc."+f.Domain)))
	}
	return names
}

// IsMemberName reports whether host is one of MemberNames.
func (f *Facts) IsMemberName(m *Member, host string) bool {
	return slices.Contains(f.MemberNames(m), strings.TrimSuffix(host, "."))
}

// Through returns the facts as they are for the members that ask n.
func (f *Facts) Through(n *Nameserver) *Facts {
	through := *f
	through.Nameserver = *n
	return &through
}
