package advice

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// This file says how queries come to reach a standalone podptr. No command takes that step itself,
// since it changes cluster DNS or the user's pods.

// Connect returns the steps that have reverse queries reach the standalone, in the way that this platform
// allows. There are none if the Corefile has them already. namespace is that of the etcd pods, and addr
// is a pod's address to go by if there was no survey.
func (d Adviser) Connect(namespace string, addr netip.Addr) []Step {
	samples := []netip.Addr{addr}
	if d.Pods != nil {
		samples = d.Pods.Samples
	}
	if !d.CanForward() || len(samples) == 0 || !samples[0].IsValid() {
		return []Step{d.NameInDNSConfig(namespace)}
	}
	f := d.Cluster.Corefile()
	custom, imports := d.Cluster.CustomFile()

	// A second server block for a zone would keep CoreDNS from starting, so one that exists is corrected.
	var steps []Step
	var ranges []netip.Prefix
	missing := false
	for _, addr := range samples {
		route := f.ReverseRoute(addr)
		zone, _ := arpa.ParseZone(route.Zone)
		reaches, isOurs := d.Standalone.Is(route.Upstreams...), imports && route.Origin == custom.String()
		switch ownBlock := zone.Bits() >= clusterdns.RangeOf(addr).Bits(); {
		case isOurs || !ownBlock && !reaches:
			ranges, missing = append(ranges, clusterdns.RangeOf(addr)), missing || !reaches
		case reaches:
		case route.Main:
			return []Step{d.NameInDNSConfig(namespace)}
		default:
			text := fmt.Sprintf("Give the server block %q this line in place of its own forward, %s:", route.Block, d.inOrigin(route.Origin))
			steps = addStep(steps, Do(text, "forward . "+d.Standalone.Address()))
		}
	}
	switch {
	case !missing:
		return steps
	case imports:
		return append(steps, Do("Have cluster DNS forward the pods' reverse zones to podptr. It loads the change within two minutes:",
			d.Kubectl(fmt.Sprintf("-n %s create configmap %s --dry-run=client -o yaml --from-literal=%s | %s", d.Cluster.Service.Namespace, custom.Name,
				cmdutil.ShellWord(custom.Key+"="+d.serverBlock(ranges)+"\n"), d.Kubectl("apply --server-side --force-conflicts --field-manager=podptr -f -")))))
	}
	return append(steps, Do("Have cluster DNS forward the pods' reverse zones to podptr. Add this server block after the others, "+d.InCorefile(d.Cluster)+":", d.serverBlock(ranges)))
}

// CanForward reports whether the user can have cluster DNS forward a zone, without its manager reverting that.
func (d Adviser) CanForward() bool {
	_, imports := d.Cluster.CustomFile()
	return imports || d.Cluster.Corefile() != nil && d.Cluster.Manager().Kind != clusterdns.Platform
}

// Disconnect returns the steps that end all forwarding to the standalone that cluster DNS's Corefile shows.
func (d Adviser) Disconnect() (steps []Step) {
	f := d.Cluster.Corefile()
	if f == nil {
		return nil
	}
	custom, imports := d.Cluster.CustomFile()
	for _, forwarding := range f.Forwardings() {
		switch {
		case !d.Standalone.Is(forwarding.Upstreams...):
		case imports && forwarding.Origin == custom.String():
			patch := fmt.Sprintf(`{"data": {%q: null}}`, custom.Key)
			steps = addStep(steps, Do("First take the zones back, and give cluster DNS two minutes to load that:",
				d.Kubectl(fmt.Sprintf("-n %s patch configmap %s --type=merge -p %s", d.Cluster.Service.Namespace, custom.Name, cmdutil.ShellWord(patch)))))
		default:
			steps = addStep(steps, Do(fmt.Sprintf("First remove the forward to %s, %s.", d.Standalone.Address(), d.inOrigin(forwarding.Origin))))
		}
	}
	return steps
}

// inOrigin is like InCorefile, for a part of cluster DNS's Corefile that may be in an imported file.
func (d Adviser) inOrigin(origin string) string {
	if origin == "" {
		return d.InCorefile(d.Cluster)
	}
	return "in " + origin
}

func addStep(steps []Step, step Step) []Step {
	if slices.ContainsFunc(steps, func(s Step) bool { return s.Text == step.Text }) {
		return steps
	}
	return append(steps, step)
}

// serverBlock has no cache, which would keep a miss from before a member's start.
func (d Adviser) serverBlock(ranges []netip.Prefix) string {
	var keys []string
	for _, prefix := range slices.Compact(ranges) {
		keys = append(keys, fmt.Sprintf("%s:%d", prefix, d.Cluster.Representative().DNSPort))
	}
	return strings.Join(keys, " ") + " {\n    errors\n    forward . " + d.Standalone.Address() + "\n}"
}

// NameInDNSConfig says how the etcd pods of a namespace ask the standalone directly.
func (d Adviser) NameInDNSConfig(namespace string) Step {
	return Do("Give the etcd pods this in their spec, and then replace those that are running:",
		"dnsPolicy: None", "dnsConfig:", fmt.Sprintf("  nameservers: [%q]", d.Standalone.Address()),
		"  searches: ["+strings.Join(SearchPath(namespace, cmp.Or(d.Domain(), clusterdns.DefaultDomain)), ", ")+"]", `  options: [{name: ndots, value: "5"}]`)
}

// SearchPath is the one that the kubelet gives a pod, without the node's own domains.
func SearchPath(namespace, domain string) []string {
	return []string{namespace + ".svc." + domain, "svc." + domain, domain}
}

// Overlaps returns a warning for each zone that cluster DNS forwards to a resolver of its own choice, and that
// overlaps the pods' ranges. Forwarding those to the standalone, which asks the node's resolver, takes names away from it.
func (d Adviser) Overlaps() (warnings []string) {
	f := d.Cluster.Corefile()
	if f == nil || d.Pods == nil {
		return nil
	}
	for _, forwarding := range f.Forwardings() {
		if d.Standalone.Is(forwarding.Upstreams...) || slices.Equal(forwarding.Upstreams, []string{"/etc/resolv.conf"}) {
			continue
		}
		for _, prefix := range d.Pods.Ranges() {
			if overlaps(forwarding, prefix) {
				warnings = append(warnings, fmt.Sprintf("cluster DNS forwards %s to %s, which overlaps the pods' range %s. podptr asks the node's resolver instead, "+
					"so copy that forward into its Corefile if that server has names in the range, or use dnsConfig", forwarding.Zone, strings.Join(forwarding.Upstreams, " "), prefix))
			}
		}
	}
	return warnings
}

func overlaps(f corefile.Forwarding, prefix netip.Prefix) bool {
	zone, reverse := arpa.ParseZone(f.Zone)
	return reverse && zone.Overlaps(prefix) || f.Zone == "." || f.Zone == "arpa."
}
