package clusterdns

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/cli/corefile"
)

// This file says what the Corefile of cluster DNS does with the pods' reverse zones.

// ZoneOf returns what the Corefile of cluster DNS does with a PTR query for addr. It is zero if that was not read.
func (s *Snapshot) ZoneOf(addr netip.Addr) corefile.Match {
	if f := s.ClusterDNS.Value().Corefile(); f != nil {
		return f.ReverseMatch(addr)
	}
	return corefile.Match{}
}

// OnePerZone returns one of the listed pods' addresses for each range and, within it, each zone of cluster DNS's Corefile.
func (s *Snapshot) OnePerZone() []netip.Addr {
	pods, listed := s.Pods.Get()
	if !listed {
		return nil
	}
	return slices.CompactFunc(slices.Clone(pods.Samples), func(a, b netip.Addr) bool { return RangeOf(a) == RangeOf(b) && s.ZoneOf(a).Zone == s.ZoneOf(b).Zone })
}

// Unforwarded returns those of OnePerZone whose queries the Corefile of cluster DNS does not give to any podptr.
func (s *Snapshot) Unforwarded() []netip.Addr {
	return slices.DeleteFunc(s.OnePerZone(), func(addr netip.Addr) bool {
		zone := s.ZoneOf(addr)
		return zone.Plugin == "podptr" || s.ServerAt(zone.Upstreams...).Value().HasPodptr()
	})
}

// ForwardedToStandalone returns the forward directives of cluster DNS that name the standalone.
func (s *Snapshot) ForwardedToStandalone() Part[[]corefile.Forwarding] {
	cluster, found := s.ClusterDNS.Get()
	if !found {
		return missingLike[[]corefile.Forwarding](s.ClusterDNS)
	}
	var forwardings []corefile.Forwarding
	if f := cluster.Corefile(); f != nil {
		forwardings = slices.DeleteFunc(f.Forwardings(), func(f corefile.Forwarding) bool { return !s.Standalone.Value().Is(f.Upstreams...) })
	}
	if len(forwardings) > 0 {
		return presentPart(forwardings)
	}
	if err := cluster.WhyCorefileUnknown(); err != nil {
		return unknownPart[[]corefile.Forwarding](err)
	}
	return absentPart[[]corefile.Forwarding](errors.New("no Corefile of cluster DNS forwards to the standalone"))
}

// InPodptrsKey reports whether a part of cluster DNS's Corefile comes from the key that a printed step writes.
func (s *Snapshot) InPodptrsKey(origin string) bool {
	cluster, found := s.ClusterDNS.Get()
	return found && cluster.Custom != nil && origin == cluster.Custom.String()
}
