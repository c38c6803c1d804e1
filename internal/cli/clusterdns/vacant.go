package clusterdns

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/kube"
)

// This file finds the nameservers at which nothing can answer.

// IsVacant reports whether a nameserver's address is in the cluster's range for Services, and no Service has it.
// A pod that asks it has no DNS. It is unknown if the user may not read the Services or their ranges.
func (s *Snapshot) IsVacant(nameserver string) Part[bool] {
	addrs := Addresses(nameserver)
	switch {
	case len(addrs) == 0 || s.ServerAt(nameserver).Present():
		return presentPart(false)
	case !s.serviceAddrs.Present():
		return unknownPart[bool](s.serviceAddrs.Why())
	case !s.IsNoService(nameserver):
		return presentPart(false)
	case !s.serviceRanges.Present():
		return unknownPart[bool](s.serviceRanges.Why())
	}
	return presentPart(slices.ContainsFunc(s.serviceRanges.Value(), func(r netip.Prefix) bool {
		// Under EKS Auto Mode each node answers at the usual address of cluster DNS, without a Service.
		isNodesOwn := s.ClusterDNS.Absent() && addrs[0] == usualDNSAddress(r)
		return r.Contains(addrs[0]) && !isNodesOwn
	}))
}

// usualDNSAddress is the tenth of the Services' range.
func usualDNSAddress(serviceRange netip.Prefix) netip.Addr {
	addr := serviceRange.Masked().Addr()
	for range 10 {
		addr = addr.Next()
	}
	return addr
}

func (l *loader) listServiceRanges(ctx context.Context) Part[[]netip.Prefix] {
	list, err := kube.Read(ctx, "list the ServiceCIDRs", func() (*networkingv1.ServiceCIDRList, error) {
		return l.cluster.Client.NetworkingV1().ServiceCIDRs().List(ctx, metav1.ListOptions{})
	})
	var ranges []netip.Prefix
	if err == nil {
		for _, item := range list.Items {
			for _, text := range item.Spec.CIDRs {
				prefix, _ := netip.ParsePrefix(text) // the API server has checked it
				ranges = append(ranges, prefix)
			}
		}
	}
	return partOf(l, ranges, err)
}

// standInLabel is on the Service by which "Emergency rollback for the standalone" in docs/install.md hands podptr's address to cluster DNS.
const standInLabel = "app=podptr-stand-in"

func (l *loader) findStandIn(ctx context.Context) Part[*corev1.Service] {
	cluster, found := l.ClusterDNS.Get()
	if !found {
		return missingLike[*corev1.Service](l.ClusterDNS)
	}
	services, err := l.listServices(ctx, cluster.Service.Namespace, standInLabel)
	switch {
	case err != nil:
		return partOf[*corev1.Service](l, nil, err)
	case len(services) == 0:
		return absentPart[*corev1.Service](errors.New("no Service stands in for podptr"))
	}
	return presentPart(&services[0])
}
