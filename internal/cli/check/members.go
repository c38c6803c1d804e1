package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/check/etcdpod"
	"github.com/podptr/podptr/internal/cli/mounts"
	"github.com/podptr/podptr/internal/membership"
)

// belongsTo reports whether svc selects pod, or pod names svc, so that a mistake on either side shows.
func belongsTo(pod *corev1.Pod, svc *corev1.Service) bool {
	return pod.Spec.Subdomain == svc.Name ||
		len(svc.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(svc.Spec.Selector).Matches(labels.Set(pod.Labels))
}

func finished(pod *corev1.Pod) bool { return membership.OfPod(pod) == membership.Finished }

func (in *inquiry) findMembers(ctx context.Context, objects *mounts.Reader, pods []corev1.Pod) error {
	svc, likeness := in.service, 0
	for i := range pods {
		switch pod := &pods[i]; {
		case !belongsTo(pod, svc):
		case finished(pod):
			in.note("Pod %s has finished, and is left out.", pod.Name)
		default:
			etcd := etcdpod.Find(ctx, objects, pod)
			likeness = max(likeness, etcd.Likeness)
			in.members = append(in.members, &member{
				pod: pod, lacks: whyNoMember(pod, svc), addrs: sourceAddrs(pod, svc),
				etcd: etcd, release: etcd.ImageVersion(), security: etcd.Security(), advertised: etcd.URLs("initial-advertise-peer-urls"),
			})
		}
	}
	// Backup and defragmentation jobs often carry the members' labels.
	in.members = slices.DeleteFunc(in.members, func(m *member) bool {
		stranger := m.etcd.Likeness < likeness && m.pod.Spec.Subdomain == ""
		if stranger {
			in.note("Pod %s does not seem to run etcd, and is left out.", m.pod.Name)
		}
		return stranger
	})
	if len(in.members) == 0 {
		return fmt.Errorf("no running pod is selected by Service %s/%s or has it as its subdomain", svc.Namespace, svc.Name)
	}
	slices.SortFunc(in.members, func(a, b *member) int { return cmp.Compare(a.pod.Name, b.pod.Name) })
	in.findDialledURLs()
	return nil
}

// whyNoMember returns every reason. membership.Check gives only the first, so this mends each in a
// copy and asks again.
func whyNoMember(pod *corev1.Pod, svc *corev1.Service) []membership.Reason {
	pod, svc = pod.DeepCopy(), svc.DeepCopy()
	var reasons []membership.Reason
	for {
		reason := membership.Check(pod, svc)
		if reason == membership.Member || slices.Contains(reasons, reason) {
			return reasons
		}
		reasons = append(reasons, reason)
		switch reason {
		case membership.HostNetwork:
			pod.Spec.HostNetwork = false
		case membership.NoHostname:
			pod.Spec.Hostname = "mended"
		case membership.NoSubdomain, membership.OtherSubdomain:
			pod.Spec.Subdomain = svc.Name
		case membership.NotHeadless:
			svc.Spec.Type, svc.Spec.ClusterIP = corev1.ServiceTypeClusterIP, corev1.ClusterIPNone
		}
	}
}

// etcdName is the member's name in etcd and in --initial-cluster, if the settings tell it, and else its hostname.
func (m *member) etcdName() string {
	if names := m.etcd.List("name"); len(names) == 1 {
		return names[0]
	}
	return m.hostname()
}

// findDialledURLs looks each member up in everybody's --initial-cluster, since those are the URLs
// that are dialled when the cluster forms.
func (in *inquiry) findDialledURLs() {
	for _, dialler := range in.members {
		cluster := dialler.etcd.InitialCluster()
		for _, m := range in.members {
			m.dialled = append(m.dialled, cluster[m.etcdName()]...)
		}
	}
	for _, m := range in.members {
		if len(m.dialled) == 0 {
			m.dialled = m.advertised
		}
	}
}

// etcdNames returns the names of all in the cluster: the members, and whomever --initial-cluster adds.
func (in *inquiry) etcdNames() []string {
	var names []string
	for _, m := range in.members {
		names = appendNew(names, m.etcdName())
		names = appendNew(names, slices.Collect(maps.Keys(m.etcd.InitialCluster()))...)
	}
	slices.Sort(names)
	return names
}

// noteSettings says what follows from the members' settings, and which of them stay unknown.
func (in *inquiry) noteSettings() {
	for _, m := range in.members {
		if m.etcd.ConfigErr != nil {
			in.note("etcd's settings are unknown: %v.", m.etcd.ConfigErr)
		}
		switch skips := m.etcd.SkipsAddressCheck(nil); {
		case m.security == etcdpod.PlainHTTP:
			in.note("Peers use plain HTTP, so etcd checks no certificate and no address.")
		case m.security == etcdpod.AutoTLS:
			in.note("Peers use auto-TLS, so etcd checks no certificate and no address.")
		case m.security == etcdpod.ServerTLS:
			in.note("Peers are not asked for a certificate, so etcd checks no address.")
		case skips && m.checksAddresses():
			in.note("etcd %s does not heed the setting that is meant to skip the check of a peer's address.", m.release)
		case skips && m.release == nil:
			in.note("The members are told to skip the check of a peer's address. Whether their release knows that flag could not be told.")
		case skips:
			in.note("The members are told to skip the check of a peer's address.")
		case m.security == etcdpod.UnknownSecurity:
			in.note("Could not tell whether peers use mutual TLS, and judged them as if they do.")
		}
	}
	if unknown := in.podNames(func(m *member) bool { return len(m.dialled) == 0 }); unknown != "" {
		in.note("Could not tell the peer URLs of %s. Their full names were tried.", unknown)
	}
}

// podNames lists the members that match.
func (in *inquiry) podNames(match func(*member) bool) string {
	var names []string
	for _, m := range in.members {
		if match(m) {
			names = append(names, m.pod.Name)
		}
	}
	return strings.Join(names, ", ")
}

// sourceAddrs are the addresses from which a pod dials its peers: those of the families in which
// the Service publishes them.
func sourceAddrs(pod *corev1.Pod, svc *corev1.Service) []netip.Addr {
	all := podAddrs(pod)
	published := slices.DeleteFunc(slices.Clone(all), func(addr netip.Addr) bool {
		family := corev1.IPv6Protocol
		if addr.Is4() {
			family = corev1.IPv4Protocol
		}
		return !slices.Contains(svc.Spec.IPFamilies, family)
	})
	if len(published) == 0 {
		return all
	}
	return published
}

func podAddrs(pod *corev1.Pod) []netip.Addr {
	texts := []string{pod.Status.PodIP}
	for _, ip := range pod.Status.PodIPs {
		texts = append(texts, ip.IP)
	}
	return parseAddrs(texts...)
}

// parseAddrs drops repeats and what is no address.
func parseAddrs(texts ...string) []netip.Addr {
	var addrs []netip.Addr
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil && !slices.Contains(addrs, addr.Unmap()) {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}
