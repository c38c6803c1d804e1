// Package clusterdns loads a cluster's DNS into one [Snapshot], which all commands go by. Each part of
// a snapshot is present, absent or unknown, so that a read that has failed is never taken for a missing object.
//
// The packages deploy, health and remedy judge a snapshot without any I/O. This one questions pods
// through the API server, so that it works from outside the cluster.
package clusterdns

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/kube"
)

// DefaultDomain is the cluster domain of nearly every cluster.
const DefaultDomain = "cluster.local"

// A Snapshot is what one call of [Load] has learnt about a cluster's DNS. Nothing changes it afterwards.
type Snapshot struct {
	kube.CommandLine
	Selection Selection

	// ClusterDNS is the one that Selection names, or else the one that a search finds.
	ClusterDNS Part[*Server]
	// Standalone is the podptr that runs beside cluster DNS.
	Standalone Part[*Server]
	// StandIn is the Service that has taken over a standalone's address in an emergency.
	StandIn Part[*corev1.Service]
	// PodSample has the addresses of some pods, to tell which reverse zones the pods are in.
	PodSample Part[[]netip.Addr]

	// These are unknown unless the [Scope] asks for them.
	Pods Part[*Pods]
	// Workloads are those whose next pod would name the standalone, each as "KIND NAMESPACE/NAME".
	Workloads Part[[]string]
	// DNSConfigPolicies are read beside a standalone, and NamespaceLabels where there is such a policy.
	DNSConfigPolicies Part[[]DNSConfigPolicy]
	NamespaceLabels   Part[map[string]labels.Set]

	// Forbidden has each read that the user may not make.
	Forbidden []*kube.ReadError

	selected Part[*Server] // what Selection names
	servers  []*Server     // cluster DNS, the standalone, and any other on a client's route
	// serviceAddrs has the address of every Service, and whether that has pods. It is read only if a route needs it.
	serviceAddrs Part[map[netip.Addr]bool]
	// serviceRanges are read only if a pod's nameserver is no Service's address.
	serviceRanges Part[[]netip.Prefix]
}

// Subject returns the server that a command is about: the one that the user has named; or else
// cluster DNS, unless only a standalone has podptr.
func (s *Snapshot) Subject() Part[*Server] {
	if s.Selection != (Selection{}) {
		return s.selected
	}
	cluster, found := s.ClusterDNS.Get()
	inClusterDNS := found && (cluster.ShouldHavePodptr() || cluster.Objects.Value().OriginalIsSetAside())
	if s.Standalone.Present() && !inClusterDNS {
		return s.Standalone
	}
	return s.ClusterDNS
}

// HasNoDNSPods reports whether the cluster is known to be meant to run no DNS pods, as under EKS Auto Mode and GKE's Cloud DNS.
func (s *Snapshot) HasNoDNSPods() bool {
	cluster, found := s.ClusterDNS.Get()
	if !found {
		return s.ClusterDNS.Absent()
	}
	objects, known := cluster.Objects.Get()
	switch {
	case !known:
		return false
	case len(cluster.Replicas) > 0 || Replicas(cluster.Deployment) > 0:
		return false
	case cluster.Mode == Replacement || objects.OriginalIsSetAside():
		return false
	}
	// An ordinary CoreDNS at 0 replicas is an outage.
	isNoCoreDNS := cluster.Corefile() == nil && cluster.WhyCorefileUnknown() == nil
	return cluster.Deployment == nil || isNoCoreDNS || cluster.Deployment.Name == "kube-dns" || cluster.Owner.Kind == Platform
}

// Domain returns the cluster domain without its final dot, or "" if no Corefile shows it.
func (s *Snapshot) Domain() string {
	for _, server := range []Part[*Server]{s.ClusterDNS, s.Standalone} {
		if f := server.Value().Corefile(); f != nil {
			return strings.TrimSuffix(f.Domain(), ".")
		}
	}
	return ""
}

// SomePodAddress returns that of a DNS pod, or the zero Addr.
func (s *Snapshot) SomePodAddress() netip.Addr {
	for _, server := range s.servers {
		if addrs := server.PodAddresses(); len(addrs) > 0 {
			return addrs[0]
		}
	}
	return netip.Addr{}
}
