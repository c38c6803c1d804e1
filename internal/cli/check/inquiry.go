package check

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/check/etcdpod"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/membership"
)

// An inquiry is all the evidence about one Service.
type inquiry struct {
	now     time.Time
	service *corev1.Service
	domain  string // the cluster's, without a trailing dot
	members []*member
	servers []*server // nil if DNS could not be asked
	route   clusterdns.Route
	given   given

	// refusals are the addresses that the logs show as refused.
	refusals []refusal
	// current is what goes wrong now. unconfirmed is what still went wrong where the --log file
	// ends, if the members' own logs are not there to tell whether it has stopped.
	current, unconfirmed symptoms
	// recovering is set if, in the last seconds, a peer connected or a leader was elected.
	recovering bool

	notes []string // what was checked, and what could not be
	// incomplete says what could not be checked although the verdict depends on it, or is nil.
	incomplete error
}

func (in *inquiry) note(format string, args ...any) {
	in.notes = appendNew(in.notes, cmdutil.Escape(fmt.Sprintf(format, args...)))
}

// appendNew appends those values that list does not have yet.
func appendNew[T comparable](list []T, values ...T) []T {
	for _, value := range values {
		if !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}

// A member is a pod that is meant to be one.
type member struct {
	pod *corev1.Pod
	// lacks has every reason why the pod is no member in fact, and so gets no name in DNS.
	lacks []membership.Reason
	addrs []netip.Addr

	etcd     *etcdpod.Etcd
	release  *version.Version // of etcd; nil if unknown
	security etcdpod.Security
	// advertised are the member's own peer URLs. dialled are those by which its peers know it: the
	// ones in --initial-cluster, or else the same. Either is empty if unknown.
	advertised, dialled []*url.URL

	// It presents accepting to the peers that dial it, dialling to those that it dials, and serving
	// to clients. The first two are both known or both nil, and usually the same.
	accepting, dialling, serving *certificate
	trusted                      *authorities // nil if unknown
	// unloadable says which mounted certificate files etcd cannot load, and why.
	unloadable []string

	logged       bool // whether its own log could be read, and would show failures
	observations []observation
}

func (m *member) hostname() string { return cmp.Or(m.pod.Spec.Hostname, m.pod.Name) }

// hosts returns the hosts of urls.
func hosts(urls []*url.URL) []string {
	var names []string
	for _, u := range urls {
		names = appendNew(names, u.Hostname())
	}
	return names
}

// verifiesCertificates reports whether peers look at each other's certificates. Where that is
// unknown it is assumed, and a note says so.
func (m *member) verifiesCertificates() bool {
	return m.security != etcdpod.PlainHTTP && m.security != etcdpod.AutoTLS
}

// checksAddresses reports whether m compares the address of a peer that dials it with its certificate.
func (m *member) checksAddresses() bool {
	return m.verifiesCertificates() && m.security != etcdpod.ServerTLS && !m.olderThan("3.2.0") && !m.etcd.SkipsAddressCheck(m.release)
}

// asksForPTRs is false for the first releases that check addresses, which only resolve the SANs.
func (m *member) asksForPTRs() bool { return !m.olderThan("3.2.5") }

func (m *member) olderThan(release string) bool {
	return m.release != nil && m.release.LessThan(version.MustParseGeneric(release))
}

// refused reports whether etcd's check of the source address fails with any server's answers.
func (m *member) refused() bool {
	return slices.ContainsFunc(m.observations, func(o observation) bool { return !o.accepted })
}

func (in *inquiry) anyMember(is func(*member) bool) bool { return slices.ContainsFunc(in.members, is) }

func (in *inquiry) checksAddresses() bool { return in.anyMember((*member).checksAddresses) }

// withoutPTRs returns a member that checks addresses but asks for no PTRs, or nil.
func (in *inquiry) withoutPTRs() *member {
	return in.findMember(func(m *member) bool { return m.checksAddresses() && !m.asksForPTRs() })
}

func (in *inquiry) findMember(is func(*member) bool) *member {
	if i := slices.IndexFunc(in.members, is); i >= 0 {
		return in.members[i]
	}
	return nil
}

func (in *inquiry) memberAt(addr netip.Addr) *member {
	return in.findMember(func(m *member) bool { return slices.Contains(podAddrs(m.pod), addr) })
}

// seenWorking reports whether the logs of all members, who have peers, show no trouble now.
func (in *inquiry) seenWorking() bool {
	return len(in.members) > 1 && !in.current.any() && !in.anyMember(func(m *member) bool { return !m.logged })
}

// name is the member's name in DNS, or the one that it would have as a member.
func (in *inquiry) name(m *member) string { return m.hostname() + "." + in.zone(m) }

// subdomain is the Service that names the member, which is another if the wrong one is being checked.
func (in *inquiry) subdomain(m *member) string { return cmp.Or(m.pod.Spec.Subdomain, in.service.Name) }

func (in *inquiry) zone(m *member) string {
	return in.subdomain(m) + "." + in.service.Namespace + ".svc." + in.domain
}

// shortNames are the names by which the search path finds a member, in the order of membership.AliasForms.
func (in *inquiry) shortNames(m *member) []string {
	var names []string
	for _, form := range membership.AliasForms {
		names = append(names, form.Of(strings.TrimSuffix(in.name(m), ".svc."+in.domain)))
	}
	return names
}

// ownNames are the member's full name and its short ones.
func (in *inquiry) ownNames(m *member) []string {
	return append([]string{in.name(m)}, in.shortNames(m)...)
}

func (in *inquiry) isOwnName(m *member, host string) bool {
	return slices.Contains(in.ownNames(m), strings.TrimSuffix(host, "."))
}
