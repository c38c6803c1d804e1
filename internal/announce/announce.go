// Package announce reads the addresses that a pod network writes into a pod's annotations before
// the pod's containers start, which is before the kubelet reports them.
//
// Whoever can edit a pod can write the same annotations, so they prove nothing. docs/security.md
// says how far podptr trusts them.
package announce

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// MaxSize is the size in bytes of the largest annotation that is read.
// Multus writes the largest ones, with about 500 bytes for each of a pod's interfaces.
const MaxSize = 16 << 10

// Announcement is what a network says of a pod's addresses.
type Announcement struct {
	Network    string       // such as "Calico"
	Annotation string       // the key of the annotation that has the addresses
	Addrs      []netip.Addr // at least one, and at most one of each family
}

// format is one network's annotation.
type format struct {
	network, key string
	// confirmedBy, if set, is the key of another annotation, which must be "true".
	confirmedBy string
	// split returns the addresses as text, each with or without a prefix length.
	split func(value string) []string
}

// formats has Multus last, since it only repeats what the network behind it has assigned.
var formats = []format{
	{network: "Calico", key: "cni.projectcalico.org/podIPs", split: splitList},
	{network: "OVN-Kubernetes", key: "k8s.ovn.org/pod-networks", split: splitOVN},
	// With the first annotation alone, the pod's author is asking for an address.
	{network: "kube-ovn", key: "ovn.kubernetes.io/ip_address", confirmedBy: "ovn.kubernetes.io/allocated", split: splitList},
	{network: "AWS VPC CNI", key: "vpc.amazonaws.com/pod-ips", split: splitList},
	{network: "Multus", key: "k8s.v1.cni.cncf.io/network-status", split: splitMultus},
}

// Keys returns those of all annotations that Read looks at.
func Keys() []string {
	var keys []string
	for _, f := range formats {
		keys = append(keys, f.key)
		if f.confirmedBy != "" {
			keys = append(keys, f.confirmedBy)
		}
	}
	return keys
}

// Read returns the first announcement among a pod's annotations, and reports whether there is one.
// An annotation that is empty, malformed or larger than MaxSize is none.
func Read(annotations map[string]string) (Announcement, bool) {
	for _, f := range formats {
		value := annotations[f.key]
		if value == "" || len(value) > MaxSize || f.confirmedBy != "" && annotations[f.confirmedBy] != "true" {
			continue
		}
		if addrs := parse(f.split(value)); len(addrs) > 0 {
			return Announcement{Network: f.network, Annotation: f.key, Addrs: addrs}, true
		}
	}
	return Announcement{}, false
}

// Network returns the name of the one that has announced an address which pod now reports, or "".
func Network(pod *corev1.Pod) string {
	a, ok := Read(pod.Annotations)
	if ok && slices.ContainsFunc(a.Addrs, func(addr netip.Addr) bool { return slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: addr.String()}) }) {
		return a.Network
	}
	return ""
}

// parse returns the first address of each family, as the kubelet will, or nil if any item is no address.
func parse(items []string) []netip.Addr {
	var addrs []netip.Addr
	for _, item := range items {
		addr, err := parseAddr(item)
		if err != nil || addr.Zone() != "" {
			return nil
		}
		addr = addr.Unmap()
		sameFamily := func(a netip.Addr) bool { return a.Is4() == addr.Is4() }
		if addr.IsGlobalUnicast() && !slices.ContainsFunc(addrs, sameFamily) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func parseAddr(item string) (netip.Addr, error) {
	if !strings.Contains(item, "/") {
		return netip.ParseAddr(item)
	}
	prefix, err := netip.ParsePrefix(item)
	return prefix.Addr(), err
}

func splitList(value string) []string { return strings.Split(value, ",") }

// splitOVN reads the network called default, whose addresses the kubelet reports.
func splitOVN(value string) []string {
	var networks struct {
		Default struct {
			Addresses []string `json:"ip_addresses"`
		} `json:"default"`
	}
	if json.Unmarshal([]byte(value), &networks) != nil {
		return nil
	}
	return networks.Default.Addresses
}

// splitMultus reads the interface that is marked as the default one.
func splitMultus(value string) []string {
	var interfaces []struct {
		Default   bool     `json:"default"`
		Addresses []string `json:"ips"`
	}
	if json.Unmarshal([]byte(value), &interfaces) != nil {
		return nil
	}
	for _, i := range interfaces {
		if i.Default {
			return i.Addresses
		}
	}
	return nil
}
