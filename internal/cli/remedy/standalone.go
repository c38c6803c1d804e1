package remedy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file judges whether queries reach the standalone, and whether it answers as cluster DNS does.

// AllowQueries is for a network policy that shuts podptr off.
var AllowQueries = NewKind("Let queries reach podptr's pods:")

// A Trace is what was seen of the way to the standalone.
type Trace struct {
	Err   error // why the pods could not be listed
	Zones []clusterdns.Zone
	// NodesAskClusterDNS says that forwarding loops, or would. LoopErr is why that is unknown.
	NodesAskClusterDNS bool
	LoopErr            error
}

// Forwarded reports whether cluster DNS forwards some zone to the standalone, by its Corefile or by the queries that have arrived.
func (d Judge) Forwarded(t Trace) bool {
	return len(d.disconnect()) > 0 || slices.ContainsFunc(t.Zones, func(z clusterdns.Zone) bool { return z.Arrived > 0 })
}

// RouteToStandalone returns how queries reach it, and what keeps any from doing so.
func (d Judge) RouteToStandalone(t Trace) (route RouteKind, problems []Problem) {
	add := func(code string, fix []Step, format string, args ...any) {
		problems = append(problems, problem(code, fix, format, args...))
	}
	if t.Err != nil {
		add("route-unknown", []Step{Say("You need to list pods in all namespaces. If no query reaches it yet, this step remains."), d.NameInDNSConfig("")},
			"cannot tell whether queries reach podptr: %v", t.Err)
		return Unknown, problems
	}
	route = None
	if len(d.Pods.Clients) > 0 {
		route = Direct
	}
	forwarded := d.Forwarded(t)
	if forwarded {
		route = Forwarded
	}

	var missing []string
	for _, z := range t.Zones {
		zone := d.ZoneOf(z.Addr)
		switch toUs := d.Standalone.Is(zone.Upstreams...); {
		case z.Asked > 0 && z.Arrived >= z.Asked, !toUs && !slices.Contains(d.unforwarded(), z.Addr):
		case toUs && z.Err != nil:
			add("route-unknown", []Step{Say("You need to be able to port-forward to the pods of cluster DNS.")}, "cannot tell whether queries reach podptr: %v", z.Err)
		case toUs && z.Asked > 0:
			add("no-route", []Step{Say("Cluster DNS loads a change within two minutes, if its Corefile has reload. If it has had that time, restart its pods.")},
				"the Corefile of cluster DNS forwards %s to podptr, but the query of only %d of its %d replicas arrived there", zone.Zone, z.Arrived, z.Asked)
		case toUs: // there is nobody to ask, or to count
		case zone.Plugin == "forward" && zone.Zone != "." && (d.isOurs(zone.Origin) || route == None):
			add("zone-elsewhere", d.redirect(zone), "cluster DNS forwards %s, which has pods' addresses, to %s, and podptr is at %s",
				zone.Zone, strings.Join(zone.Upstreams, " "), d.Standalone.Address())
		default:
			missing = append(missing, clusterdns.RangeOf(z.Addr).String())
		}
	}
	if missing = slices.Compact(missing); forwarded && len(missing) > 0 {
		fix := []Step{Say("Add that to the zones that cluster DNS forwards to " + d.Standalone.Address() + ".")}
		if d.RefuseForward() == nil {
			fix = d.Forward()
		}
		add("range-missing", fix, "cluster DNS forwards a zone to podptr, but not that of the pods in %s", strings.Join(missing, " and "))
	}
	if listers := d.Pods.Listers; len(listers) > 0 && !forwarded {
		add("not-asked", []Step{d.NameInDNSConfig(listers[0].Namespace)}, "%d pods, among them %s, have podptr in their dnsConfig, but ask another server first", len(listers), listers[0])
	}
	if route == None && len(problems) == 0 {
		fix := []Step{d.NameInDNSConfig("")}
		if d.RefuseForward() == nil && t.LoopErr == nil && !t.NodesAskClusterDNS {
			fix = append(fix, ForwardExists)
		}
		add("no-route", fix, "no query reaches podptr: no pod names it in dnsConfig, and cluster DNS forwards no zone to it")
	}
	if forwarded && t.NodesAskClusterDNS {
		add("loop", []Step{Say(`Have the standalone ask resolvers outside the cluster, as "Forwarding loops" in docs/install.md says.`)},
			"the nodes' resolver leads to cluster DNS, so a forwarded lookup of an address without a name goes round in a loop")
	}
	if f := d.Standalone.Corefile(); forwarded && f != nil && !listsAsForwarder(f.File, d.Cluster) {
		add("forwarder-not-listed", d.listAsForwarder(d.Standalone, d.Cluster), "%s", notListed(d.Cluster))
	}
	if !slices.ContainsFunc(t.Zones, func(z clusterdns.Zone) bool { return z.Arrived > 0 }) {
		problems = append(problems, d.Blocked(d.Standalone)...)
	}
	return route, problems
}

// redirect is for a zone that goes to another server than podptr. Only podptr's own key is known to be meant for it.
func (d Judge) redirect(zone corefile.Route) []Step {
	if d.isOurs(zone.Origin) && d.RefuseForward() == nil {
		return d.Forward()
	}
	return []Step{d.NameInDNSConfig(""), Say("Or, if that was podptr's earlier address, put " + d.Standalone.Address() + " in its place.")}
}

func notListed(forwarder *clusterdns.Server) string {
	return `podptr's option "forwarders" lacks ` + forwarder.Service.Namespace + ", so it does not know that the pods there ask for others"
}

func forwarderEdit(f *corefile.File, forwarder *clusterdns.Server) corefile.Edits {
	options, _ := f.PodptrOptions(netip.Addr{}) // listsAsForwarder has read them
	return corefile.Edits{Set: []corefile.Option{corefile.NewOption(slices.Concat([]string{"forwarders"}, options.Forwarders, []string{forwarder.Service.Namespace})...)}}
}

func (d Judge) listAsForwarder(s, forwarder *clusterdns.Server) []Step {
	return d.Change(s, forwarderEdit(s.Corefile().File, forwarder))
}

// EtcdWarnings returns one for each etcd Service whose members' lookups do not reach podptr.
func (d Judge) EtcdWarnings() (warnings []Problem) {
	for _, e := range d.etcdWithoutPodptr() {
		look := Look("This tells whether they need to, and how:", d.PluginCommand(fmt.Sprintf("check %s -n %s", e.Service.Name, e.Service.Namespace)))
		warnings = append(warnings, problem("", []Step{look}, "the lookups of pods of the etcd Service %s do not reach podptr", e.Service))
	}
	return warnings
}

// Lacks returns a warning for each thing that a standalone's Corefile lacks.
func (d Judge) Lacks(f *corefile.File) (warnings []Problem) {
	const how = `see "What the standalone answers" in docs/install.md`
	if d.Cluster != nil && !d.Cluster.Is(f.PassesOnTo()...) {
		warnings = append(warnings, problem("", nil, "the standalone does not pass queries on to cluster DNS at %s, so pods that name it lose any stub domains, hosts and rewrite of that; %s", d.Cluster.Address(), how))
	}
	if !f.Reloads() {
		warnings = append(warnings, problem("", nil, "the standalone's Corefile lacks reload, so an edit takes effect only in new pods; %s", how))
	}
	return warnings
}

// Blocked returns a problem if network policies let no query from another namespace into the pods of s, which may be nil.
func (d Judge) Blocked(s *clusterdns.Server) []Problem {
	if s == nil || len(s.Replicas) == 0 {
		return nil
	}
	var names []string
	replica := s.Replicas[0]
	for _, policy := range s.Policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		switch {
		case err != nil || !selector.Matches(labels.Set(replica.Pod.Labels)) || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress):
		case slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool { return admitsQueries(rule, replica.DNSPort) }):
			return nil
		default:
			names = append(names, policy.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	port := new(intstr.FromInt(replica.DNSPort))
	policy, _ := json.Marshal(networkingv1.NetworkPolicy{ // it has nothing that could fail
		TypeMeta: metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"}, ObjectMeta: metav1.ObjectMeta{Name: s.Service.Name + "-queries"},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: s.Service.Spec.Selector},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{Ports: []networkingv1.NetworkPolicyPort{
				{Protocol: new(corev1.ProtocolUDP), Port: port}, {Protocol: new(corev1.ProtocolTCP), Port: port},
			}}},
		},
	})
	fix := AllowQueries.Step().With("echo " + kube.ShellWord(string(policy)) + " | " + d.kubectlAt(s, "create -f -"))
	return []Problem{problem("blocked", []Step{fix}, "the NetworkPolicy %s in namespace %s lets no query reach the pods of Service %s", strings.Join(names, " and "), s.Service.Namespace, s)}
}

// admitsQueries reports whether a rule may let pods of other namespaces reach a UDP port.
func admitsQueries(rule networkingv1.NetworkPolicyIngressRule, port int) bool {
	fromOutside := func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.NamespaceSelector != nil || peer.IPBlock != nil
	}
	toPort := func(p networkingv1.NetworkPolicyPort) bool {
		inRange := p.Port == nil || p.Port.Type == intstr.String || p.Port.IntValue() <= port && port <= int(cmp.Or(ptr.Deref(p.EndPort, 0), p.Port.IntVal))
		return ptr.Deref(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolUDP && inRange
	}
	return (len(rule.From) == 0 || slices.ContainsFunc(rule.From, fromOutside)) && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, toPort))
}
