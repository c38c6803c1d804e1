package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/announce"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
	"github.com/podptr/podptr/internal/membership"
)

// BelongsTo reports whether svc selects pod, or pod names svc, so that a mistake on either side shows.
func BelongsTo(pod *corev1.Pod, svc *corev1.Service) bool {
	return pod.Spec.Subdomain == svc.Name ||
		len(svc.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(svc.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// findMembers finds the pods, and the Service that matters to them, which need not be the one that was named.
func (g *gatherer) findMembers(ctx context.Context) error {
	named := g.Service
	g.collectMembers(ctx, func(pod *corev1.Pod) bool { return BelongsTo(pod, named) })
	if err := g.findPeerService(ctx); err != nil {
		return err
	}
	if svc := g.Service; svc != named {
		first := g.Members
		g.collectMembers(ctx, func(pod *corev1.Pod) bool {
			return BelongsTo(pod, svc) || slices.ContainsFunc(first, func(m *Member) bool { return m.Pod == pod && m.PeerService == svc.Name })
		})
	}
	if len(g.Members) == 0 {
		return fmt.Errorf("no running pod is selected by Service %s/%s or has it as its subdomain", named.Namespace, g.Service.Name)
	}
	for _, m := range g.Members {
		g.AnnouncedBy = cmp.Or(g.AnnouncedBy, announce.Network(m.Pod))
	}
	if owner := metav1.GetControllerOf(g.Members[0].Pod); owner != nil && owner.Kind == "StatefulSet" {
		var err error
		if g.StatefulSet, err = getStatefulSet(ctx, g.cluster.Client, named.Namespace, owner.Name); err != nil && !apierrors.IsNotFound(err) {
			g.note("Members that are still to be made may go unseen: %v.", err)
		}
	}
	return nil
}

// findPeerService replaces g.Service by the one in the members' peer URLs or, if those name none that exists, by the pods' subdomain.
func (g *gatherer) findPeerService(ctx context.Context) error {
	named := g.Service
	if g.Any(func(m *Member) bool { return m.PeerService == named.Name }) {
		return nil
	}
	var inURLs string
	for _, m := range g.Members {
		inURLs = cmp.Or(inURLs, m.PeerService)
	}
	for _, name := range slices.Compact([]string{inURLs, namingService(named, g.pods)}) {
		if name == "" || name == named.Name {
			continue
		}
		switch other, err := FindService(ctx, g.cluster.Client, named.Namespace, name); {
		case err == nil:
			g.Service = other
			g.note("The pods of Service %s are dialled as the members of Service %s, which was checked in its place.", named.Name, name)
			return nil
		case !errors.As(err, new(noServiceError)):
			return err
		}
	}
	return nil
}

// collectMembers sets g.Members to the pods that belong, and that are meant to run etcd.
func (g *gatherer) collectMembers(ctx context.Context, belongs func(*corev1.Pod) bool) {
	svc, likeness := g.Service, 0
	g.Members = nil
	for i := range g.pods {
		switch pod := &g.pods[i]; {
		case !belongs(pod):
		case membership.OfPod(pod) == membership.Finished:
			g.note("Pod %s has finished, and is left out.", pod.Name)
		default:
			etcd := etcdpod.Find(ctx, g.objects, pod)
			likeness = max(likeness, etcd.Likeness)
			g.Members = append(g.Members, &Member{
				Pod: pod, WhyNotMember: membership.Check(pod, svc), Addrs: sourceAddrs(pod, svc),
				Etcd: etcd, Release: etcd.ImageVersion(), Security: etcd.Security(),
			})
		}
	}
	// Backup and defragmentation jobs often carry the members' labels.
	g.Members = slices.DeleteFunc(g.Members, func(m *Member) bool {
		stranger := m.Etcd.Likeness < likeness && m.Pod.Spec.Subdomain == ""
		if stranger {
			g.note("Pod %s does not seem to run etcd, and is left out.", m.Pod.Name)
		}
		return stranger
	})
	slices.SortFunc(g.Members, func(a, b *Member) int { return cmp.Compare(a.Pod.Name, b.Pod.Name) })
	g.findDialledURLs()
}

// findDialledURLs looks each member up in everybody's --initial-cluster, since those are the URLs
// that are dialled when the cluster forms.
func (g *gatherer) findDialledURLs() {
	for _, m := range g.Members {
		var dialled []*url.URL
		for _, dialler := range g.Members {
			dialled = append(dialled, dialler.Etcd.InitialCluster()[m.EtcdName()]...)
		}
		advertised := m.Etcd.URLs("initial-advertise-peer-urls")
		if len(dialled) == 0 {
			dialled = advertised
		}
		if m.Advertised, m.Dialled = hosts(advertised), hosts(dialled); len(dialled) > 0 {
			m.PeerURL, m.PeerService = dialled[0], serviceIn(dialled[0].Hostname(), m)
		}
	}
}

// serviceIn returns SERVICE if host is m's HOSTNAME.SERVICE, alone or followed by its namespace and more. Otherwise it returns "".
func serviceIn(host string, m *Member) string {
	parts := strings.Split(strings.TrimSuffix(host, "."), ".")
	switch namespace := m.Pod.Namespace; {
	case len(parts) < 2 || parts[0] != m.Hostname():
		return ""
	case len(parts) == 2 && parts[1] == namespace: // it may as well be a Service of the pod's name
		return ""
	case len(parts) > 2 && parts[2] != namespace:
		return ""
	}
	return parts[1]
}

func hosts(urls []*url.URL) (names []string) {
	for _, u := range urls {
		if !slices.Contains(names, u.Hostname()) {
			names = append(names, u.Hostname())
		}
	}
	return names
}

// EtcdNames returns the names of all in the cluster: the members, and whomever --initial-cluster adds.
func (f *Facts) EtcdNames() (names []string) {
	for _, m := range f.Members {
		names = slices.AppendSeq(append(names, m.EtcdName()), maps.Keys(m.Etcd.InitialCluster()))
	}
	slices.Sort(names)
	return slices.Compact(names)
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
