package podindex

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/podptr/podptr/internal/membership"

	corev1 "k8s.io/api/core/v1"
)

// model answers a View's questions by brute force from whole objects, sharing none of the index's structure.
type model struct {
	pods     []*corev1.Pod // unfinished
	services []*corev1.Service
	members  map[*corev1.Pod]*corev1.Service
}

func newModel(pods map[string]*corev1.Pod, services map[string]*corev1.Service, admit func(namespace, service string) bool) model {
	m := model{services: slices.Collect(maps.Values(services)), members: map[*corev1.Pod]*corev1.Service{}}
	for _, p := range pods {
		if p.Status.Phase == corev1.PodRunning {
			m.pods = append(m.pods, p)
		}
		if s := services[p.Namespace+"/"+p.Spec.Subdomain]; s != nil && membership.Check(p, s) == membership.Member && admit(s.Namespace, s.Name) {
			m.members[p] = s
		}
	}
	return m
}

func (m model) member(p *corev1.Pod) Member {
	s := m.members[p]
	if s == nil {
		return Member{}
	}
	return Member{p.Spec.Hostname + "." + s.Name + "." + s.Namespace, Service{s.Namespace, s.Name}, membership.Publishes(s)}
}

func reports(p *corev1.Pod, addr netip.Addr) bool {
	return slices.Contains(p.Status.PodIPs, corev1.PodIP{IP: addr.String()})
}

func runsOn(p *corev1.Pod, addr netip.Addr) bool {
	ownNode := !p.Spec.HostNetwork && (p.Spec.NodeName == "fargate-node" || p.Status.HostIP != "" && reports(p, netip.MustParseAddr(p.Status.HostIP)))
	return !ownNode && slices.Contains(p.Status.HostIPs, corev1.HostIP{IP: addr.String()})
}

// lost goes by the condition that only the generator's lost pods have.
func lost(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.ContainersReady })
}

// claims returns the pods that claim addr, the winner first, or false for a Service's or node's address.
func (m model) claims(addr netip.Addr) ([]*corev1.Pod, bool) {
	for _, s := range m.services {
		if slices.Contains(s.Spec.ClusterIPs, addr.String()) {
			return nil, false
		}
	}
	var pods []*corev1.Pod
	for _, p := range m.pods {
		if runsOn(p, addr) || p.Spec.HostNetwork && reports(p, addr) {
			return nil, false
		}
		if reports(p, addr) {
			pods = append(pods, p)
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			rank[lost(a)]-rank[lost(b)],
			rank[a.DeletionTimestamp != nil && !lost(a)]-rank[b.DeletionTimestamp != nil && !lost(b)],
			b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
			strings.Compare(string(b.UID), string(a.UID)))
	})
	return pods, true
}

func (m model) live(p *corev1.Pod) bool {
	runs := len(p.Status.ContainerStatuses) > 0 && p.Status.ContainerStatuses[0].State.Running != nil
	return !lost(p) && (p.DeletionTimestamp == nil || m.members[p] != nil && runs && p.DeletionTimestamp.After(time.Now()))
}

func (m model) claimants(addr netip.Addr) (claimants []*corev1.Pod) {
	pods, _ := m.claims(addr)
	for i, p := range pods {
		if m.members[pods[0]] != nil && m.members[p] != nil && (i == 0 || m.live(p)) {
			claimants = append(claimants, p)
		}
	}
	return claimants
}

func (m model) isEtcd(s *corev1.Service) bool {
	return len(s.Spec.Ports) > 0 || slices.ContainsFunc(m.pods, func(p *corev1.Pod) bool { return m.members[p] == s && len(p.Spec.Containers) > 0 })
}

func (m model) inFamily(p *corev1.Pod, addr netip.Addr) bool {
	return slices.Contains(m.members[p].Spec.IPFamilies, map[bool]corev1.IPFamily{true: corev1.IPv4Protocol, false: corev1.IPv6Protocol}[addr.Is4()])
}

func (m model) Lookup(addr netip.Addr) (a Address) {
	pods, unreserved := m.claims(addr)
	a.Unassigned = unreserved && !slices.ContainsFunc(pods, m.live)
	for _, p := range m.claimants(addr) {
		a.Claimants = append(a.Claimants, Claimant{Member: m.member(p), Pod: p.Name, Etcd: m.isEtcd(m.members[p]), Live: m.live(p)})
	}
	return a
}

// Client leaves out the numbers of starts, which depend on the order of events.
func (m model) Client(addr netip.Addr) (c Client) {
	claims, _ := m.claims(addr)
	claims = slices.DeleteFunc(claims, func(p *corev1.Pod) bool { return !m.live(p) })
	if len(claims) > 0 {
		c.Namespace, c.Pod, c.IsMember = claims[0].Namespace, claims[0].Name, m.members[claims[0]] != nil
		c.Resolver = resolverOf(slices.MinFunc(claims, func(a, b *corev1.Pod) int {
			return cmp.Compare(resolverOf(a.Spec.DNSConfig).Timeout(), resolverOf(b.Spec.DNSConfig).Timeout())
		}).Spec.DNSConfig)
	}
	for _, p := range m.pods {
		asks, s := slices.Contains(claims, p), m.members[p]
		c.StartingInNamespace = c.StartingInNamespace || asks && m.startingIn(p.Namespace)
		if asks && s != nil && m.isEtcd(s) {
			c.EtcdServices = append(c.EtcdServices, m.member(p).Service)
		}
		if m.awaitsAJoin(p) && (asks || runsOn(p, addr)) {
			c.JoiningServices = append(c.JoiningServices, m.member(p).Service)
		}
	}
	return c
}

func (m model) awaitsAJoin(p *corev1.Pod) bool {
	s := m.members[p]
	anotherStarts := slices.ContainsFunc(m.pods, func(q *corev1.Pod) bool { return m.members[q] == s && m.isStarting(q) })
	return len(p.Status.PodIPs) > 0 && anotherStarts && m.isEtcd(s)
}

func (m model) Starts() Starts {
	s := Starts{Any: slices.ContainsFunc(m.pods, m.isStarting), AnyEtcdHasJoiner: slices.ContainsFunc(m.pods, m.awaitsAJoin)}
	for _, p := range m.pods {
		if m.isStarting(p) && m.isEtcd(m.members[p]) {
			s.EtcdServices = append(s.EtcdServices, m.member(p).Service)
		}
	}
	return s
}

func (m model) Survey(client, addr netip.Addr) Survey {
	return Survey{m.Client(client), m.Starts(), m.Lookup(addr), m.InPodBlock(addr), m.announcers(addr)}
}

func (m model) announcers(addr netip.Addr) (members []Member) {
	for _, p := range m.pods {
		if m.isStarting(p) && m.isEtcd(m.members[p]) && slices.Contains(strings.Split(p.Annotations["cni.projectcalico.org/podIPs"], ","), addr.String()) {
			members = append(members, m.member(p))
		}
	}
	return members
}

func (m model) StartingIn(services ...Service) (members []Member) {
	for _, p := range m.pods {
		if m.isStarting(p) && slices.Contains(services, m.member(p).Service) {
			members = append(members, m.member(p))
		}
	}
	return members
}

func (m model) Addresses(name string) (member Member, addrs []netip.Addr) {
	for _, p := range m.pods {
		if m.member(p).Name != name {
			continue
		}
		member = m.member(p)
		for _, reported := range p.Status.PodIPs {
			addr := netip.MustParseAddr(reported.IP)
			if slices.Contains(m.claimants(addr), p) && m.inFamily(p, addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return member, slices.Compact(addrs)
}

func (m model) isStarting(p *corev1.Pod) bool {
	since := p.CreationTimestamp.Time
	if len(p.Status.Conditions) > 0 && p.Status.Conditions[0].Type == corev1.PodScheduled {
		since = p.Status.Conditions[0].LastTransitionTime.Time
	}
	return m.members[p] != nil && p.Spec.NodeName != "" && len(p.Status.PodIPs) == 0 && time.Since(since) < 10*time.Minute
}

func (m model) startingIn(namespace string) bool {
	return slices.ContainsFunc(m.pods, func(p *corev1.Pod) bool { return p.Namespace == namespace && m.isStarting(p) })
}

func (m model) InPodBlock(addr netip.Addr) bool {
	block := netip.PrefixFrom(addr, map[bool]int{true: 16, false: 48}[addr.Is4()])
	return slices.ContainsFunc(m.pods, func(p *corev1.Pod) bool {
		return !p.Spec.HostNetwork && slices.ContainsFunc(p.Status.PodIPs, func(a corev1.PodIP) bool {
			return block.Contains(netip.MustParseAddr(a.IP))
		})
	})
}

func (m model) Count() (members, starting int) {
	for _, p := range m.pods {
		if m.members[p] != nil {
			members++
		}
		if m.isStarting(p) {
			starting++
		}
	}
	return members, starting
}
