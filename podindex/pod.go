package podindex

import (
	"bytes"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/podptr/podptr/internal/membership"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// uid is an object's UID in binary, which sorts as its text does.
type uid [16]byte

func uidOf(obj metav1.Object) uid {
	if id, err := uuid.Parse(string(obj.GetUID())); err == nil {
		return uid(id)
	}
	// The API treats a UID as opaque, although every known server makes UUIDs.
	return digest(obj.GetNamespace() + "/" + obj.GetName() + "/" + string(obj.GetUID()))
}

// pod is what is kept of an unfinished pod. There is one for each pod in the cluster, so size matters.
type pod struct {
	uid         uid
	addrs       ipPair
	hostAddrs   unique.Handle[ipPair]
	namespace   unique.Handle[string]
	candidate   *candidate // nil if no Service can make the pod a member
	created     uint32     // Unix time
	terminating bool
	hostNetwork bool
}

func (p pod) id() uid { return p.uid }

// candidate is the rest of a pod that is a member whenever the right Service exists.
type candidate struct {
	name      string // HOSTNAME.SERVICE.NAMESPACE
	labels    string // label terms, concatenated: a tenth the size of a map
	scheduled int64  // Unix time
	staleAt   int64  // Unix time from which the claim of a terminating pod is stale

	// Guarded by Index.mu.
	group       *group
	member      bool
	startExpiry *time.Timer // runs while the pod is a starting member
}

// beats reports whether p's claim on an address wins over q's.
func (p *pod) beats(q *pod) bool {
	if p.terminating != q.terminating {
		return q.terminating
	}
	if p.created != q.created {
		return p.created > q.created
	}
	return bytes.Compare(p.uid[:], q.uid[:]) > 0
}

// podRecord returns nil for a finished pod, which still shows an address that it has given back.
// It must read nothing that podCuts leaves out.
func podRecord(full *corev1.Pod) *pod {
	reason := membership.OfPod(full)
	if reason == membership.Finished {
		return nil
	}
	p := &pod{
		uid:         uidOf(full),
		namespace:   unique.Make(full.Namespace),
		created:     uint32(max(full.CreationTimestamp.Unix(), 0)), //nolint:gosec // fits until 2106
		terminating: full.DeletionTimestamp != nil,
		hostNetwork: full.Spec.HostNetwork,
	}
	for _, a := range full.Status.PodIPs {
		p.addrs.add(a.IP)
	}
	var host ipPair
	for _, a := range full.Status.HostIPs {
		host.add(a.IP)
	}
	host.add(full.Status.HostIP) // all there is before Kubernetes 1.29
	p.hostAddrs = unique.Make(host)

	// A pod that reports only unusable addresses would otherwise seem to be starting.
	if reason == membership.Member && (len(full.Status.PodIPs) == 0 || p.addrs != ipPair{}) {
		p.candidate = newCandidate(full)
	}
	return p
}

func newCandidate(full *corev1.Pod) *candidate {
	c := &candidate{
		name:      full.Spec.Hostname + "." + full.Spec.Subdomain + "." + full.Namespace,
		labels:    strings.Join(labelTerms(full.Labels), ""),
		scheduled: full.CreationTimestamp.Unix(),
	}
	for _, cond := range full.Status.Conditions {
		if cond.Type == corev1.PodScheduled && !cond.LastTransitionTime.IsZero() {
			c.scheduled = cond.LastTransitionTime.Unix()
		}
	}
	if full.DeletionTimestamp != nil && anyContainerRuns(&full.Status) {
		c.staleAt = full.DeletionTimestamp.Unix()
	}
	return c
}

func anyContainerRuns(s *corev1.PodStatus) bool {
	return slices.ContainsFunc(slices.Concat(s.InitContainerStatuses, s.ContainerStatuses, s.EphemeralContainerStatuses),
		func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

func (c *candidate) key() groupKey {
	_, rest, _ := strings.Cut(c.name, ".")
	service, namespace, _ := strings.Cut(rest, ".")
	return groupKey{namespace: namespace, service: service}
}

// labelTerms brackets each label with characters that no label can hold,
// so that a selector's term matches exactly if it is a substring.
func labelTerms(labels map[string]string) []string {
	terms := make([]string, 0, len(labels))
	for k, v := range labels {
		terms = append(terms, "<"+k+"="+v+">")
	}
	return terms
}

// service is what is kept of a Service.
type service struct {
	uid        uid
	clusterIPs ipPair
	headless   *headless // nil if it can have no members
}

func (s service) id() uid { return s.uid }

type headless struct {
	key       groupKey
	selector  []string // label terms
	families  [2]bool  // indexed like an ipPair
	published bool
}

func (h *headless) selects(c *candidate) bool {
	for _, term := range h.selector {
		if !strings.Contains(c.labels, term) {
			return false
		}
	}
	return true
}

// serviceRecord returns nil for a Service that has neither an address nor members.
func serviceRecord(full *corev1.Service) *service {
	if membership.OfService(full) == membership.Member {
		families := full.Spec.IPFamilies
		return &service{uid: uidOf(full), headless: &headless{
			key:      groupKey{namespace: full.Namespace, service: full.Name},
			selector: labelTerms(full.Spec.Selector),
			families: [2]bool{
				v4: len(families) == 0 || slices.Contains(families, corev1.IPv4Protocol),
				v6: len(families) == 0 || slices.Contains(families, corev1.IPv6Protocol),
			},
			published: membership.Publishes(full),
		}}
	}
	var addrs ipPair
	for _, a := range full.Spec.ClusterIPs {
		addrs.add(a)
	}
	addrs.add(full.Spec.ClusterIP)
	if addrs == (ipPair{}) {
		return nil
	}
	return &service{uid: uidOf(full), clusterIPs: addrs}
}
