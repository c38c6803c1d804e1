package check

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/check/etcdlog"
	"github.com/podptr/podptr/internal/cli/check/etcdpod"
	"github.com/podptr/podptr/internal/cli/check/peer"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

func (s symptoms) refuses(addr netip.Addr) bool {
	return slices.ContainsFunc(s.refusals, func(r etcdlog.Refusal) bool { return r.Addr == addr })
}

// diagnoseRefusals explains the addresses that the logs show as refused.
func (d *diagnosis) diagnoseRefusals() {
	explained := len(d.failed) > 0 // by a fault of the members' certificates or names
	starting := d.anyMember(func(m *member) bool { return len(m.addrs) == 0 })
	for _, r := range d.refusals {
		current := d.current.refuses(r.Address)
		evidence := fmt.Sprintf("%s was refused %s", r.Address, plural(r.Count, "time"))
		race := func(owner string, fatal bool) {
			if !explained {
				d.diagnoseRace(r, evidence+owner, fatal)
			}
		}
		switch {
		case r.Source == sourceMember && current:
			d.failed[d.memberAt(r.Address)] = true // if nothing explains it, it ends up as unexplained
		case r.Source == sourceMember:
			race(", and belongs to "+r.Name, d.current.any() && d.memberAt(r.Address).stopped() != "")
		case r.Source == sourcePod && finished(r.pod):
			race(", and belonged to "+r.Name+", which has exited", d.current.any() && belongsTo(r.pod, d.service))
		case r.Source == sourcePod:
			d.add(newFault(codeNotAMember, errorIf(current), "The log has refusals of a pod outside this Service.",
				do("If that pod is meant to be a peer, check its own Service. If it is a client, point it at the client port. It may also have taken over the address of a pod since deleted.")),
				nil, evidence+", and belongs to pod "+r.Name)
		case r.Source == sourceUnknown && current && starting:
			race(", while a member's address is not reported yet", true)
		case r.Source == sourceUnknown && !current && d.mayHaveBeenAPod(r.Address):
			race(", and is no pod's now: most likely it was a member's that has been replaced", false)
		default:
			d.diagnoseRewritten(r, evidence)
		}
	}
}

// mayHaveBeenAPod reports whether addr is near a member's, and not one of the first two of its
// subnet, which go to a node's bridge and tunnel.
func (d *diagnosis) mayHaveBeenAPod(addr netip.Addr) bool {
	network, subnet := netip.PrefixFrom(addr, 12), netip.PrefixFrom(addr, 24)
	if addr.Is6() {
		network, subnet = netip.PrefixFrom(addr, 48), netip.PrefixFrom(addr, 120)
	}
	first := subnet.Masked().Addr()
	return addr != first && addr != first.Next() && d.anyMember(func(m *member) bool { return slices.ContainsFunc(m.addrs, network.Contains) })
}

// diagnoseRace reports a member that connected before DNS knew its address. It is fatal if the
// member is still out.
func (d *diagnosis) diagnoseRace(r refusal, evidence string, fatal bool) {
	if !d.checksAddresses() || d.withoutPTRs() != nil {
		return
	}
	// If DNS answered, and the SANs are not this Service's, the certificate was at fault.
	zone := "." + d.zone(d.members[0])
	if !r.logged.LookupFailed && !slices.ContainsFunc(r.logged.DNSNames, func(san string) bool { return strings.HasSuffix(san, zone) }) {
		return
	}
	d.raced = true
	servers := d.reverseServers()
	if faults := d.withoutHelp(errorIf(fatal)); len(faults) > 0 {
		d.add(faults[0], nil, evidence)
		return
	}
	predatesServers := len(servers) > 0 && !slices.ContainsFunc(servers, func(o *clusterdns.Observation) bool { return o.Pod.CreationTimestamp.Time.Before(r.logged.Last) })
	if predatesServers && d.given.log == nil && !fatal {
		return // it says nothing about the DNS that runs now
	}
	reason := "A member was refused, most likely because its address was reported later than podptr can wait."
	if len(servers) == 0 || d.route.Kind == clusterdns.Unknown {
		reason = "A member was refused, most likely because it connected before its address was reported. Whether podptr runs is unknown."
	}
	d.add(newFault(codeLateAddress, errorIf(fatal), reason, d.lateAddressFix()...), nil, evidence)
}

// diagnoseRewritten reports an address that is not the dialling pod's.
func (d *diagnosis) diagnoseRewritten(r refusal, evidence string) {
	failing := (d.current.any() || d.unconfirmed.refuses(r.Address)) && !d.acceptsFrom(r.Address) || d.current.refuses(r.Address)
	stopNAT := do("Exempt traffic between pods from masquerading (the CNI's or ip-masq-agent's non-masquerade CIDRs, kube-proxy's masqueradeAll), " +
		"and let peers dial each other by the headless Service, not through a cluster IP, node port or load balancer.")
	f := newFault(codeSourceRewritten, errorIf(failing),
		"Connections reach etcd from an address that is no pod's, such as a tunnel's or gateway's, and DNS cannot fix that.", stopNAT)
	switch r.Source {
	case sourceNode:
		f.reasons = []string{"Connections reach etcd from a node's address: source NAT hides the peer, and DNS cannot fix that."}
		evidence += ", and belongs to node " + r.Name
	case sourceSidecar:
		f.reasons = []string{"Connections reach etcd from a proxy inside its pod, which hides the peer, and DNS cannot fix that."}
		f.fix = []step{meshOf(d.members[0].pod).bypass(d.dialledPort(d.members[0]))}
	}
	if flags := etcdpod.SkipFlags(d.members[0].release); len(flags) > 0 {
		instruction := "Or have etcd trust any certificate from its CA, whatever the address, with this flag on every member"
		if d.members[0].release == nil {
			instruction += " (before etcd 3.6 it is --" + etcdpod.ExperimentalSkipFlag + ")"
		}
		f.fix = append(f.fix, do(instruction+":", "--"+flags[0]))
	}
	d.add(f, nil, evidence)
}

// acceptsFrom reports whether every member's connections would pass from addr, without DNS.
func (d *diagnosis) acceptsFrom(addr netip.Addr) bool {
	return !d.checksAddresses() || !d.anyMember(func(m *member) bool {
		return m.dialling == nil || peer.HasSANs(m.dialling.Certificate) && !m.dialling.covers(addr.String())
	})
}
