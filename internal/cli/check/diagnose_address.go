package check

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/membership"
	"github.com/podptr/podptr/internal/stanza"
)

const reasonNoAddress = "A member's name does not resolve to it, so peers cannot dial it."

func (d *diagnosis) diagnoseAddress(m *member, o observation) {
	dialled := hosts(m.dialled)
	if len(dialled) == 0 {
		dialled = []string{d.name(m)}
	}
	byOwnName := d.isOwnName(m, dialled[0])
	evidence := func(hosts []string) string {
		return fmt.Sprintf("%s: %s does not lead to %s at %s", m.pod.Name, strings.Join(hosts, " or "), o.addr, serverNames(o.servers))
	}
	switch {
	case !o.dialledResolves && byOwnName:
		reason, fix := d.whyNoAddress(m, o)
		d.add(newFault(codeNoAddress, d.severityOfURLs(m), reason, fix...), m, evidence(dialled))
	case !o.dialledResolves:
		d.add(newFault(codeNoAddress, d.errorUnlessWorking(), reasonNoAddress, d.peerURLFix(m)...), m, evidence(dialled))
	case !o.advertisedResolves:
		d.add(newFault(codeNoAddress, d.errorUnlessWorking(), "A member cannot resolve the name that it advertises, which it must when it first starts.",
			d.peerURLFix(m)...), m, evidence(hosts(m.advertised)))
	case byOwnName && !d.hiddenUntilReady(m) && slices.ContainsFunc(o.servers, func(s *server) bool { return !d.publishesEarly(s) }):
		d.add(newFault(codeNoAddress, severityWarning,
			"The members' names resolve only while they are ready, so peers cannot dial one that needs them to become ready.", d.publishFix()...),
			m, "Service "+d.service.Name+" does not set publishNotReadyAddresses")
	}
}

// whyNoAddress explains why one of the member's own names does not resolve.
func (d *diagnosis) whyNoAddress(m *member, o observation) (reason string, fix []step) {
	because := func(cause string) string { return strings.TrimSuffix(reasonNoAddress, ".") + ": " + cause + "." }
	if o.named {
		return because("only its full name does, as the pod's search path does not complete the short one"), d.peerURLFix(m)
	}
	s := o.servers[0]
	route := s.forwardRoute(d.name(m))
	switch {
	case route.Plugin == "hosts" || route.Plugin == "template":
		cause, fix := swallowed(route)
		return because(cause + " (" + emptyReply(o.nameRcode) + ")"), fix
	case route.Block != "" && !route.KnowsPods():
		return because(describeBlock(route) + " takes the name, and has no kubernetes plugin for it"),
			[]step{do("Remove that block, or narrow its zones so that they leave out the Service's names.")}
	case d.hiddenUntilReady(m):
		return "A member's name does not resolve until it is ready, so peers cannot dial it.", d.publishFix()
	}
	return because("the reply is " + emptyReply(o.nameRcode)), d.missingRecordFix(s, route, o.nameRcode)
}

// peerURLFix gives both flags, since etcd does not start if they disagree.
func (d *diagnosis) peerURLFix(m *member) []step {
	like := m.dialled[0]
	url := func(hostname string) string {
		return like.Scheme + "://" + net.JoinHostPort(hostname+"."+d.zone(m), cmp.Or(like.Port(), "2380"))
	}
	var cluster []string
	for _, name := range d.etcdNames() {
		hostname := name
		if named := d.findMember(func(m *member) bool { return m.etcdName() == name }); named != nil {
			hostname = named.hostname()
		}
		cluster = append(cluster, name+"="+url(hostname))
	}
	return []step{
		do("Give the members their full names in both of these settings, with each pod's own HOSTNAME:",
			"--initial-advertise-peer-urls="+url("HOSTNAME"), "--initial-cluster="+strings.Join(cluster, ",")),
		do(`A member that has data keeps its old URLs: change those with "etcdctl member update", or remove the data of a cluster that never formed.`),
	}
}

func (d *diagnosis) hiddenUntilReady(m *member) bool {
	ready := slices.ContainsFunc(m.pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return !d.service.Spec.PublishNotReadyAddresses && (!ready || m.pod.DeletionTimestamp != nil)
}

// publishesEarly reports whether s is known to resolve the names of members that are not ready.
func (d *diagnosis) publishesEarly(s *server) bool {
	return d.service.Spec.PublishNotReadyAddresses ||
		s.podptr && (membership.Publishes(d.service) || d.options().Addresses == stanza.AddressesAll)
}

func (d *diagnosis) publishFix() []step {
	fix := []step{do("Have the Service publish members that are not ready:",
		d.route.Kubectl(fmt.Sprintf(`-n %s patch service %s -p '{"spec":{"publishNotReadyAddresses":true}}'`, d.service.Namespace, d.service.Name)))}
	// A podptr to which only the reverse zone is forwarded is not asked for addresses.
	if _, configure := d.route.Reach(d.service.Namespace); d.route.Kind == clusterdns.Forwarded || d.route.Kind == clusterdns.None && strings.HasSuffix(configure, "podptr") {
		return fix
	}
	return append(fix, d.orSetOption("addresses all")...)
}

// options are zero, which turns nothing on, where they are unknown.
func (d *diagnosis) options() stanza.Options {
	options, _ := d.route.Options()
	return options
}
