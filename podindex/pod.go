package podindex

import (
	"reflect"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/podptr/podptr/internal/announce"
	"github.com/podptr/podptr/internal/membership"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// uid is an object's UID in binary, which sorts as its text does.
type uid [16]byte

func uidOf(obj metav1.Object) uid {
	id, err := uuid.Parse(string(obj.GetUID()))
	if err != nil { // the API treats a UID as opaque, although every known server makes UUIDs
		id = uuid.NewSHA1(uuid.Nil, []byte(obj.GetNamespace()+"/"+obj.GetName()+"/"+string(obj.GetUID())))
	}
	return uid(id)
}

// pod is what is kept of a pod. There is one for each pod in the cluster, so size matters.
type pod struct {
	identity
	addrs       ipPair
	hostAddrs   unique.Handle[ipPair]
	candidate   *candidate // nil if no Service can make the pod a member
	created     uint32     // Unix time
	doubt       doubt
	hostNetwork bool
	resolver    Resolver
}

// candidate is the rest of a pod that is a member whenever the right Service exists.
type candidate struct {
	candidateFacts

	// The index's own state, guarded by Index.mu. All else in a record never changes.
	group  *group
	member bool
	// sawStart is when the index saw the pod begin to wait for an address. It is zero if it did not.
	sawStart time.Time
}

// candidateFacts is what the pod itself says.
type candidateFacts struct {
	name      string // HOSTNAME.SERVICE.NAMESPACE
	labels    labelSet
	bound     bool // to a node; until then the pod cannot send a packet
	etcdPort  bool
	scheduled int64 // Unix time
	staleAt   int64 // Unix time at which a terminating pod must have stopped, or 0 if nothing in it runs

	// announced has the addresses that the pod's annotations give. It is nil once the pod reports one.
	announced *ipPair
}

func (p *pod) DeepCopyObject() runtime.Object { return new(*p) }

func (p *pod) equal(q *pod) bool {
	a, b := *p, *q
	if a.candidate != nil && b.candidate != nil && reflect.DeepEqual(a.candidate.candidateFacts, b.candidate.candidateFacts) {
		a.candidate = b.candidate
	}
	return a == b
}

// podRecord must read only the fields that podFields names.
func podRecord(full *corev1.Pod) *pod {
	reason := membership.OfPod(full)
	if reason == membership.Finished { // it still shows an address that it has given back
		return &pod{identity: identityOf(full), hostAddrs: unique.Make(ipPair{})}
	}
	p := &pod{
		identity:    identityOf(full),
		created:     uint32(max(full.CreationTimestamp.Unix(), 0)), //nolint:gosec // fits until 2106
		doubt:       doubtOf(full),
		hostNetwork: full.Spec.HostNetwork,
		resolver:    resolverOf(full.Spec.DNSConfig),
	}
	for _, a := range full.Status.PodIPs {
		p.addrs.add(a.IP)
	}
	var host ipPair
	if !membership.HasOwnNode(full) {
		for _, a := range full.Status.HostIPs {
			host.add(a.IP)
		}
		host.add(full.Status.HostIP) // all there is before Kubernetes 1.29
	}
	p.hostAddrs = unique.Make(host)

	// A pod that reports only unusable addresses would otherwise seem to be starting.
	if reason == membership.Member && (len(full.Status.PodIPs) == 0 || p.addrs != ipPair{}) {
		p.candidate = newCandidate(full)
	}
	return p
}

func doubtOf(full *corev1.Pod) doubt {
	switch {
	case membership.OnLostNode(full):
		return onLostNode
	case full.DeletionTimestamp != nil:
		return terminating
	}
	return noDoubt
}

func announcedBy(full *corev1.Pod) *ipPair {
	announcement, ok := announce.Read(full.Annotations)
	if !ok {
		return nil
	}
	var addrs ipPair
	for _, addr := range announcement.Addrs {
		addrs[familyOf(addr)] = ipOf(addr)
	}
	return &addrs
}

func newCandidate(full *corev1.Pod) *candidate {
	c := &candidate{candidateFacts: candidateFacts{
		name:      full.Spec.Hostname + "." + full.Spec.Subdomain + "." + full.Namespace,
		labels:    labelSetOf(full.Labels),
		bound:     full.Spec.NodeName != "",
		etcdPort:  membership.PodHasEtcdPort(full),
		scheduled: full.CreationTimestamp.Unix(),
	}}
	for _, cond := range full.Status.Conditions {
		if cond.Type == corev1.PodScheduled && !cond.LastTransitionTime.IsZero() {
			c.scheduled = cond.LastTransitionTime.Unix()
		}
	}
	if len(full.Status.PodIPs) == 0 {
		c.announced = announcedBy(full)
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

func (c *candidate) key() Service {
	_, rest, _ := strings.Cut(c.name, ".")
	service, namespace, _ := strings.Cut(rest, ".")
	return Service{Namespace: namespace, Name: service}
}
