package evidence

import (
	"cmp"
	"crypto/x509"
	"net/netip"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/membership"
)

// A Member is a pod that is meant to be one.
type Member struct {
	Pod *corev1.Pod
	// WhyNotMember says why the pod is no member in fact, and so gets no name in DNS, or is "".
	WhyNotMember membership.Reason
	Addrs        []netip.Addr // from which it dials its peers

	Etcd     *etcdpod.Etcd
	Release  *version.Version // of etcd; nil if unknown
	Security etcdpod.Security
	// Advertised are the hosts in the member's own peer URLs. Dialled are those by which its peers know it: the
	// ones in --initial-cluster, or else the same. Either is empty if unknown.
	Advertised, Dialled []string
	PeerURL             *url.URL // the first by which it is dialled, or nil
	// PeerService is the Service under whose name it is dialled, as in HOSTNAME.SERVICE.NAMESPACE.svc, or "".
	PeerService string

	// It presents Accepting to the peers that dial it, Dialling to those that it dials, and Serving
	// to clients. The first two are both known or both nil, and usually the same.
	Accepting, Dialling, Serving *Certificate
	// Mounted is the certificate in its files, if it serves another.
	Mounted *Certificate
	// Trusted are the CAs in its files, or nil if they are unknown. LoadedCAs are the raw subjects of those that
	// the running etcd has read, if its peer port tells.
	Trusted   *Authorities
	LoadedCAs [][]byte
	// Unloadable says which mounted certificate files etcd cannot load, and why.
	Unloadable []string

	// Coverage says whether its lookups reach podptr. It is zero if the user has named a DNS server.
	Coverage health.MemberCoverage

	Log     Log
	PortErr error               // why its peer port did not answer
	served  []*x509.Certificate // there, with the intermediates
	Lookups []Lookup
}

// isAmong reports whether a later list of pods has the member's very pod, unfinished.
func (m *Member) isAmong(pods []corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Name == m.Pod.Name && pod.UID == m.Pod.UID && membership.OfPod(&pod) != membership.Finished
	})
}

// Hostname is the first label of the member's name.
func (m *Member) Hostname() string { return cmp.Or(m.Pod.Spec.Hostname, m.Pod.Name) }

// EtcdName is the member's name in etcd and in --initial-cluster, if the settings tell it, and else its hostname.
func (m *Member) EtcdName() string {
	if names := m.Etcd.List("name"); len(names) == 1 {
		return names[0]
	}
	return m.Hostname()
}

// Status is that of etcd's container or, before that, of the init container that the pod is waiting for.
// Until the kubelet has reported, it has only the name of etcd's.
func (m *Member) Status() corev1.ContainerStatus {
	for i, status := range m.Pod.Status.InitContainerStatuses {
		succeeded := status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
		if isSidecar := i < len(m.Pod.Spec.InitContainers) && m.Pod.Spec.InitContainers[i].RestartPolicy != nil; !succeeded && !isSidecar {
			return status
		}
	}
	for _, status := range m.Pod.Status.ContainerStatuses {
		if status.Name == m.Etcd.Container.Name {
			return status
		}
	}
	return corev1.ContainerStatus{Name: m.Etcd.Container.Name}
}

// LogsFailures reports whether any failure between peers would be in the log that was read.
func (m *Member) LogsFailures() bool { return m.Log.FromEtcd && !m.Etcd.HidesFailures() }

// MayHaveCertificate is false if peers are known not to look at each other's certificates.
func (m *Member) MayHaveCertificate() bool {
	return m.Security != etcdpod.PlainHTTP && m.Security != etcdpod.AutoTLS
}

// ChecksAddresses reports whether m is known to compare the address of a peer that dials it with its certificate.
func (m *Member) ChecksAddresses() bool {
	return m.Security == etcdpod.MutualTLS && !m.olderThan("3.2.0") && !m.Etcd.SkipsAddressCheck(m.Release)
}

func (m *Member) olderThan(release string) bool {
	return m.Release != nil && m.Release.LessThan(version.MustParseGeneric(release))
}
