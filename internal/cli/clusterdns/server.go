package clusterdns

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/corefile"
)

// A Mode says how a DNS server has podptr.
type Mode int

// The modes.
const (
	UnknownMode Mode = iota // too little could be read to tell
	NoPodptr
	Replacement // the Deployment that install has put in place of the original CoreDNS
	BuiltIn     // cluster DNS has podptr's image or its stanza, by Helm or by hand
	// The two kinds of standalone have a Service of their own, beside cluster DNS.
	DirectOnly        // it passes all other queries to cluster DNS, which therefore must not forward a zone to it
	ForwardingCapable // it answers cluster DNS's reverse queries itself
)

// A Server is a DNS Service and what stands behind it. Those of its methods that say so accept nil.
type Server struct {
	Service  *corev1.Service
	Mode     Mode
	Owner    Owner
	Replicas []*Observation
	// Objects are also unknown if this release cannot understand them.
	Objects Part[*Objects]
	// Deployment runs its pods: the one that install made, or else the original. It may be nil.
	Deployment *appsv1.Deployment
	// OriginalSource and OwnSource are those of Objects.Original and of the Deployment that podptr has, or nil without those.
	OriginalSource, OwnSource *Source
	Custom                    *CustomFile // nil if there is none

	// These are read only where there is an original Deployment.
	// Autoscaler scales that Deployment. AccountLacks lists the rights that podptr needs, and that its ServiceAccount lacks.
	Autoscaler   Part[Autoscaler]
	AccountLacks Part[[]string]

	// These depend on the [Scope].
	// Policies are those of its namespace. MissingObjects are named in podptr's options, and known not to exist.
	Policies       Part[[]networkingv1.NetworkPolicy]
	MissingObjects []corefile.Reference
}

// An Observation is what could be learnt about one replica.
type Observation struct {
	Replica
	*Source
	Metrics    Metrics
	MetricsErr error

	// These are set only for a [Scope] with Health.
	NotReady     error  // why not, if the pod is not ready
	WrongAnswer  error  // if it is ready but of no use
	FailedReload string // the log's line, if the last reload failed
}

// classify sets Mode and Owner, once all else has been read.
func (s *Server) classify() {
	anyReplica := func(match func(*Observation) bool) bool { return slices.ContainsFunc(s.Replicas, match) }
	fromInstall := MadeByInstall(s.Service) || s.Objects.Value().Installed() || anyReplica(func(o *Observation) bool { return MadeByInstall(o.Pod) })
	switch {
	case IsStandalone(s.Service) && s.seemsDirectOnly():
		s.Mode = DirectOnly
	case IsStandalone(s.Service):
		s.Mode = ForwardingCapable
	case fromInstall:
		s.Mode = Replacement
	case anyReplica((*Observation).showsPodptr):
		s.Mode = BuiltIn
	case s.Objects.Unknown(), anyReplica(func(o *Observation) bool { return o.MetricsErr != nil && o.Unknown() }):
		s.Mode = UnknownMode
	default:
		s.Mode = NoPodptr
	}

	if s.Deployment != nil {
		s.Owner = OwnerOf(s.Deployment)
	} else { // a DaemonSet, as on OpenShift
		s.Owner = OwnerOf(s.Service)
	}
	if source := s.Source(); source != nil {
		s.Owner = cmp.Or(s.Owner, OwnerOf(source.Object))
	}
	if fromInstall && s.Owner.Kind != GitOps {
		s.Owner = Owner{Kind: Install, Name: "install"}
	}
	s.Owner.FromInstall = fromInstall
}

// seemsDirectOnly goes by a standalone's Corefile or, without that, by where its pods' resolver leads.
func (s *Server) seemsDirectOnly() bool {
	if f := s.Corefile(); f != nil {
		return f.IsDirectOnly()
	}
	sources := s.sources()
	return len(sources) > 0 && sources[0].Spec.DNSPolicy != corev1.DNSDefault
}

// sources returns those of the server's Deployment and of its replicas.
func (s *Server) sources() (sources []*Source) {
	if template := cmp.Or(s.OwnSource, s.OriginalSource); template != nil {
		sources = append(sources, template)
	}
	for _, o := range s.Replicas {
		sources = append(sources, o.Source)
	}
	return sources
}

// showsPodptr reports whether anybody has begun to give the replica podptr.
func (o *Observation) showsPodptr() bool {
	runs, _ := o.RunsPodptr()
	return runs || o.RunsOurImage() || o.Corefile != nil && o.Corefile.HasPodptr()
}

// RunsOurImage is false if the image is another build of CoreDNS, or if that cannot be told.
func (o *Observation) RunsOurImage() bool { return strings.Contains(o.Metrics.Revision, "-podptr.") }

// RunsPodptr goes by the metrics, which tell what runs, or else by the Corefile, which tells what will after a reload.
func (o *Observation) RunsPodptr() (runs, known bool) {
	if o.MetricsErr == nil {
		return o.Metrics.Podptr, true
	}
	return o.Expanded != nil && o.Expanded.HasPodptr(), o.Expanded != nil
}

// String returns NAMESPACE/NAME.
func (s *Server) String() string { return s.Service.Namespace + "/" + s.Service.Name }

// Address is the one for a resolv.conf or the forward plugin.
func (s *Server) Address() string { return s.Service.Spec.ClusterIP }

// IsStandalone reports whether s runs beside cluster DNS. It accepts nil.
func (s *Server) IsStandalone() bool {
	return s != nil && (s.Mode == DirectOnly || s.Mode == ForwardingCapable)
}

// Is reports whether one of servers, which are written as for [Addresses], is s. It accepts nil.
func (s *Server) Is(servers ...string) bool {
	return s != nil && hasAddress(s.Service, Addresses(servers...))
}

// Ready returns the replicas that get queries. It accepts nil.
func (s *Server) Ready() []*Observation {
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Replicas), func(o *Observation) bool { return !o.Ready() })
}

// HasPodptr reports whether s is a standalone, or some replica of it runs podptr. It accepts nil.
func (s *Server) HasPodptr() bool {
	return s != nil && (s.IsStandalone() || slices.ContainsFunc(s.Replicas, func(o *Observation) bool { runs, _ := o.RunsPodptr(); return runs }))
}

// ShouldHavePodptr reports whether anybody is seen to have begun to give s podptr. It accepts nil.
func (s *Server) ShouldHavePodptr() bool {
	return s != nil && s.Mode != NoPodptr && s.Mode != UnknownMode
}

// PodAddresses returns those of the replicas.
func (s *Server) PodAddresses() (addrs []netip.Addr) {
	for _, o := range s.Replicas {
		addrs = append(addrs, OwnAddresses(o.Pod)...)
	}
	return addrs
}

// Source returns the configuration that stands for the server's, or nil if none can be read. That of replicas which get
// queries and have podptr comes first, and that of a Deployment without pods last. It accepts nil.
func (s *Server) Source() *Source {
	if s == nil {
		return nil
	}
	var readable, withPodptr *Source
	for _, o := range slices.Concat(s.Ready(), s.Replicas) {
		if o.Expanded != nil {
			if readable = cmp.Or(readable, o.Source); o.Expanded.HasPodptr() {
				withPodptr = cmp.Or(withPodptr, o.Source)
			}
		}
	}
	for _, template := range []*Source{s.OwnSource, s.OriginalSource} {
		if template != nil && template.Expanded != nil {
			readable = cmp.Or(readable, template)
		}
	}
	return cmp.Or(withPodptr, readable)
}

// Corefile returns that of Source, with its imports, or nil. It accepts nil.
func (s *Server) Corefile() *corefile.Expanded {
	if source := s.Source(); source != nil {
		return source.Expanded
	}
	return nil
}

// WhyUnknown returns the read that keeps the commands from knowing the server's objects or its Corefile, or nil.
func (s *Server) WhyUnknown() error {
	if s.Objects.Unknown() {
		return s.Objects.Why()
	}
	for _, o := range s.Replicas {
		if o.Unknown() {
			return o.Err
		}
	}
	return nil
}

// WhyCorefileUnknown returns the read that hides the server's Corefile, or a file which that imports. It is nil if none does.
func (s *Server) WhyCorefileUnknown() error {
	if len(s.Replicas) == 0 && s.Objects.Unknown() {
		return s.Objects.Why()
	}
	for _, source := range s.sources() {
		if i := slices.IndexFunc(source.errs(), apierrors.IsForbidden); i >= 0 {
			return source.errs()[i]
		}
	}
	return nil
}
