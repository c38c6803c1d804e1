package remedy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file says how queries come to reach a standalone podptr. No command takes that step itself,
// since it changes cluster DNS or the user's pods.

// The steps of the two routes.
var (
	NameInDNSConfig = NewKind("Give the etcd pods this in their spec:")
	ForwardByPatch  = NewKind("Have cluster DNS forward the pods' reverse zones to podptr. It loads the change within two minutes:")
	ForwardByBlock  = NewKind("Have cluster DNS forward the pods' reverse zones to podptr. Add this server block after the others, %s:")
	TakeZonesBack   = NewKind("First take the zones back, and give cluster DNS two minutes to load that:")
)

// NameInDNSConfig says how the etcd pods of a namespace ask the standalone directly. If namespace is
// empty, it is the only one that was seen to need this, or else a placeholder.
func (d Judge) NameInDNSConfig(namespace string) Step {
	if namespaces := d.namespacesWithoutPodptr(); namespace == "" && len(namespaces) == 1 {
		namespace = namespaces[0]
	}
	s, searches := d.Standalone, SearchPath(cmp.Or(namespace, "NAMESPACE"), cmp.Or(d.Domain(), clusterdns.DefaultDomain))
	return NameInDNSConfig.Step().
		With(fmt.Sprintf("dnsPolicy: None\ndnsConfig:\n  nameservers: [%q]\n  searches: [%s]\n  options: [{name: ndots, value: \"5\"}]", s.Address(), strings.Join(searches, ", "))).
		Placeholder("NAMESPACE", "theirs").
		Note("The running members need it, since they look a new one up: replace them one at a time. A member that has died must be made again.").
		Note("If a network policy limits their egress, allow UDP and TCP port 53 to podptr's pods in the namespace " + s.Service.Namespace + ".").
		Note(`Where an operator makes the pods and has no such field, see "Name it in dnsConfig" in docs/install.md.`)
}

// SearchPath is the one that the kubelet gives a pod, without the node's own domains.
func SearchPath(namespace, domain string) []string {
	return []string{namespace + ".svc." + domain, "svc." + domain, domain}
}

// etcdWithoutPodptr returns the listed etcd pods whose lookups are seen not to reach a podptr.
func (d Judge) etcdWithoutPodptr() []clusterdns.EtcdPods {
	if d.Pods == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.Pods.Etcd), func(e clusterdns.EtcdPods) bool { return d.Follow(e.Nameserver, e.Addr).Kind != None })
}

func (d Judge) namespacesWithoutPodptr() (namespaces []string) {
	for _, e := range d.etcdWithoutPodptr() {
		namespaces = append(namespaces, e.Service.Namespace)
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

// ForwardExists is for where the forwarded route is seen to be open.
var ForwardExists = Say("If the pods cannot be changed, install --standalone --route forward prints how to have cluster DNS forward their reverse zones instead.")

// unforwarded returns the pods' samples whose queries the Corefile of cluster DNS does not give to any podptr.
func (d Judge) unforwarded() []netip.Addr {
	return slices.DeleteFunc(d.OnePerZone(), func(addr netip.Addr) bool {
		zone := d.ZoneOf(addr)
		return zone.Plugin == "podptr" || d.ServerAt(zone.Upstreams...).HasPodptr()
	})
}

// isOurs reports whether a part of cluster DNS's Corefile comes from the key that a printed step writes.
func (d Judge) isOurs(origin string) bool {
	return d.Cluster.Custom != nil && origin == d.Cluster.Custom.String()
}

// RefuseForward returns why there is no step that can be pasted, and that lasts, to forward the listed pods' zones.
func (d Judge) RefuseForward() []Problem {
	s := d.Cluster
	switch {
	case s.Corefile() == nil:
		return d.cannotForward("the Corefile of cluster DNS cannot be read")
	case len(d.unforwarded()) == 0:
		return nil
	case s.Custom == nil && s.Manager().Kind != clusterdns.Unmanaged:
		return d.cannotForward(s.Manager().Name + " manages the Corefile of cluster DNS, which imports no ConfigMap of yours")
	}
	for _, addr := range d.unforwarded() {
		// A second server block for a zone would keep CoreDNS from starting, and one for a wider zone would not get the query.
		route := d.ZoneOf(addr)
		if zone, _ := arpa.ParseZone(route.Zone); zone.Bits() >= clusterdns.RangeOf(addr).Bits() && !d.isOurs(route.Origin) {
			return d.cannotForward(fmt.Sprintf("the server block %q of cluster DNS takes the reverse zone of the pod at %s", route.Block, addr))
		}
	}
	return nil
}

// RefuseLoop is for a cluster whose nodes' resolver is cluster DNS.
func (d Judge) RefuseLoop() []Problem {
	return d.cannotForward("the nodes' resolver leads to cluster DNS, so podptr would send a forwarded query back there, in a loop")
}

func (d Judge) cannotForward(reason string) []Problem {
	direct := Say("Use the direct route, in which the etcd pods' dnsConfig names podptr: leave out --route forward.")
	if d.Standalone != nil {
		direct = d.NameInDNSConfig("")
	}
	return refusal("the pods' reverse zones cannot be forwarded: "+reason, direct)
}

// Forward returns the steps that have cluster DNS forward the listed pods' zones to the standalone.
// There are none if it does so already. RefuseForward must have no objection.
func (d Judge) Forward() []Step {
	var ranges []netip.Prefix
	for _, addr := range d.unforwarded() {
		ranges = append(ranges, clusterdns.RangeOf(addr))
	}
	if len(ranges) == 0 {
		return nil
	}
	var steps []Step
	if f := d.Standalone.Corefile(); f != nil && !listsAsForwarder(f.File, d.Cluster) {
		steps = d.listAsForwarder(d.Standalone, d.Cluster)
	}
	s := d.Cluster
	if s.Custom == nil {
		return append(steps, ForwardByBlock.Step(d.InCorefile(s)).With(d.serverBlock(ranges)))
	}
	for _, forwarding := range s.Corefile().Forwardings() {
		if zone, ok := arpa.ParseZone(forwarding.Zone); ok && d.isOurs(forwarding.Origin) {
			ranges = append(ranges, zone)
		}
	}
	step := ForwardByPatch.Step()
	if !s.Custom.ConfigMapExists {
		step = step.With(d.kubectlAt(s, "create configmap "+s.Custom.Name+" --field-manager=podptr"))
	}
	return append(steps, step.With(d.patchCustomFile(new(d.serverBlock(ranges)+"\n"))))
}

// patchCustomFile returns the command that sets podptr's key, or removes it if text is nil. Unlike a server-side
// apply, a merge patch keeps the other keys. The field manager is not kubectl's, whose fields Flux removes.
func (d Judge) patchCustomFile(text *string) string {
	custom := d.Cluster.Custom
	patch, _ := json.Marshal(map[string]map[string]*string{"data": {custom.Key: text}}) // strings cannot fail
	return d.kubectlAt(d.Cluster, "patch configmap "+custom.Name+" --type=merge --field-manager=podptr -p "+kube.ShellWord(string(patch)))
}

// serverBlock has no cache, which would keep a miss from before a member's start.
func (d Judge) serverBlock(ranges []netip.Prefix) string {
	var keys []string
	slices.SortFunc(ranges, netip.Prefix.Compare)
	for _, prefix := range slices.Compact(ranges) {
		keys = append(keys, fmt.Sprintf("%s:%d", prefix, d.Cluster.Source().Port))
	}
	return strings.Join(keys, " ") + " {\n    errors\n    forward . " + d.Standalone.Address() + "\n}"
}

// ForwardWarnings returns one for each kind of answer that forwarding would change.
func (d Judge) ForwardWarnings() (warnings []Problem) {
	for _, addr := range slices.CompactFunc(d.unforwarded(), func(a, b netip.Addr) bool { return clusterdns.RangeOf(a) == clusterdns.RangeOf(b) }) {
		if d.isOurs(d.ZoneOf(addr).Origin) {
			continue
		}
		for _, special := range d.Cluster.Corefile().ReverseSpecials(clusterdns.RangeOf(addr)) {
			warnings = append(warnings, problem("", nil, "%s in cluster DNS will no longer apply to reverse lookups in %s. If it must, use the direct route", special, clusterdns.RangeOf(addr)))
		}
	}
	return warnings
}

// disconnect returns the steps that end all forwarding to the standalone that cluster DNS's Corefile shows.
func (d Judge) disconnect() (steps []Step) {
	f := d.Cluster.Corefile()
	if f == nil {
		return nil
	}
	for _, forwarding := range f.Forwardings() {
		where := d.InCorefile(d.Cluster)
		if forwarding.Origin != "" {
			where = "in " + forwarding.Origin
		}
		step := Say(fmt.Sprintf("First remove the forward to %s, %s.", d.Standalone.Address(), where))
		if d.isOurs(forwarding.Origin) {
			step = TakeZonesBack.Step().With(d.patchCustomFile(nil))
		}
		if d.Standalone.Is(forwarding.Upstreams...) && !slices.ContainsFunc(steps, func(s Step) bool { return s.Text == step.Text }) {
			steps = append(steps, step)
		}
	}
	return steps
}
