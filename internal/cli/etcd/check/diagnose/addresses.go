package diagnose

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/membership"
	"github.com/podptr/podptr/internal/stanza"
)

func missingAddress(e etcd, m *member, o lookup) []fault {
	dialled, proof := m.Dialled, proofOfURLs(e, m)
	if len(dialled) == 0 {
		dialled, proof = lines{e.Name(m)}, risk
	}
	unresolved := func(hosts lines) lines {
		return lines{fmt.Sprintf("%s: %s does not lead to %s at %s", m.Pod.Name, strings.Join(hosts, " or "), o.Addr, evidence.ServerNames(o.Servers))}
	}
	switch byMemberName := e.IsMemberName(m, dialled[0]); {
	case !o.DialledResolves && byMemberName:
		cause, fix := whyNoAddress(e, m, o)
		return []fault{discountCache(e, m, o, fault{code: codeNoAddress, proof: proof, reasons: lines{codeNoAddress.because(cause)}, evidence: unresolved(dialled), fix: fix})}
	case !o.DialledResolves:
		return []fault{{code: codeNoAddress, proof: likely, evidence: unresolved(dialled), fix: peerURLFix(e, m)}}
	case !o.AdvertisedResolves:
		return []fault{{code: codeNoAddress, proof: likely, evidence: unresolved(m.Advertised), fix: peerURLFix(e, m),
			reasons: lines{"A member cannot resolve the name that it advertises, which it must when it first starts."}}}
	// Without a probe, a pod is ready as soon as it runs.
	case byMemberName && waitsForProbe(m) && !hiddenUntilReady(e, m) && slices.ContainsFunc(o.Servers, func(s *evidence.Resolver) bool { return !publishesEarly(e, s) }):
		return []fault{{code: codeNoAddress, evidence: lines{"Service " + e.Service.Name + " does not set publishNotReadyAddresses"}, fix: publishFix(e),
			reasons: lines{"The members' names resolve only while they are ready, so peers cannot dial one that needs them to become ready."}}}
	}
	return nil
}

// whyNoAddress explains why one of the member's own names does not resolve.
func whyNoAddress(e etcd, m *member, o lookup) (cause string, fix steps) {
	if o.Named {
		return "only its full name does, as the pod's search path does not complete the short one", peerURLFix(e, m)
	}
	s := o.Servers[0]
	route := forwardMatch(e, s, e.Name(m))
	switch {
	case route.Plugin == "hosts" || route.Plugin == "template":
		cause, fix := swallowed(e, route)
		return cause + " (" + emptyReply(o.NameRcode) + ")", fix
	case route.Block != "" && !route.KnowsPods():
		return describeBlock(route) + " takes the name, and has no kubernetes plugin for it",
			inCorefile(e, say("Remove that block, or narrow its zones so that they leave out the Service's names."))
	case hiddenUntilReady(e, m):
		return "the Service publishes it only once it is ready", publishFix(e)
	}
	return "the reply is " + emptyReply(o.NameRcode), missingRecordFix(e, m, o, route, o.NameRcode)
}

// peerURLFix gives both flags, since etcd does not start if they disagree.
func peerURLFix(e etcd, m *member) steps {
	like := cmp.Or(m.PeerURL, &url.URL{Scheme: "https"})
	urlOf := func(hostname string) string {
		return like.Scheme + "://" + net.JoinHostPort(hostname+"."+e.Zone(m), cmp.Or(like.Port(), "2380"))
	}
	var cluster []string
	for _, name := range e.EtcdNames() {
		hostname := name
		if named := e.Find(func(m *member) bool { return m.EtcdName() == name }); named != nil {
			hostname = named.Hostname()
		}
		cluster = append(cluster, name+"="+urlOf(hostname))
	}
	return steps{
		remedy.SetPeerURLs.Step().With(m.Etcd.Spell("initial-advertise-peer-urls", urlOf("HOSTNAME")), m.Etcd.Spell("initial-cluster", strings.Join(cluster, ","))).
			Placeholder("HOSTNAME", "each pod's own").
			Note(`A member that has data keeps its old URLs: change those with "etcdctl member update", or remove the data of a cluster that never formed.`),
	}
}

func hiddenUntilReady(e etcd, m *member) bool {
	ready := slices.ContainsFunc(m.Pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return !e.Service.Spec.PublishNotReadyAddresses && (!ready || m.Pod.DeletionTimestamp != nil)
}

// publishesEarly reports whether s is known to resolve the names of members that are not ready.
func publishesEarly(e etcd, s *evidence.Resolver) bool {
	return e.Service.Spec.PublishNotReadyAddresses ||
		s.Podptr && (membership.Publishes(e.Service) || options(e).Addresses == stanza.AddressesAll)
}

func publishFix(e etcd) steps {
	fix := steps{remedy.PublishNotReady.Step().With(
		e.Route.Kubectl(fmt.Sprintf(`-n %s patch service %s -p '{"spec":{"publishNotReadyAddresses":true}}'`, e.Service.Namespace, e.Service.Name)))}
	// A podptr to which only the reverse zone is forwarded is not asked for addresses.
	if e.Route.Kind == clusterdns.RouteForwarded || e.Route.PodptrServer() == nil || options(e).Addresses == stanza.AddressesAll {
		return fix
	}
	return append(fix, orSetOption(e, "addresses", "all")...)
}

// absentMembers reports a StatefulSet that will make the next member only once the last is ready, which that cannot be without quorum.
func absentMembers(e etcd) []fault {
	set := e.StatefulSet
	if set == nil || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement || e.state != Fails ||
		int(ptr.Deref(set.Spec.Replicas, 1)) <= len(e.Members) || 2*len(e.Members) > len(e.EtcdNames()) || !e.Any(waitsForProbe) {
		return nil
	}
	return []fault{{
		code: codeNoAddress, proof: likely, reasons: lines{"The StatefulSet makes its next pod only once the last is ready, and the pods that it has made are too few for quorum."},
		evidence: lines{fmt.Sprintf("StatefulSet %s has made %d of the %d members", set.Name, len(e.Members), len(e.EtcdNames()))},
		fix:      steps{say("Give StatefulSet " + set.Name + " podManagementPolicy: Parallel. That field cannot be changed, so delete the StatefulSet and make it again; its volume claims stay.")},
	}}
}

func waitsForProbe(m *member) bool {
	return len(m.Pod.Spec.ReadinessGates) > 0 ||
		slices.ContainsFunc(m.Pod.Spec.Containers, func(c corev1.Container) bool { return c.ReadinessProbe != nil || c.StartupProbe != nil })
}

// options are zero, which turns nothing on, where they are unknown.
func options(e etcd) stanza.Options {
	options, _ := e.Route.Options()
	return options
}
