package clusterdns

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube/mounts"
)

// ParallelRequests to replicas spare the API server in clusters that have many.
const ParallelRequests = 8

// A Server is a DNS Service and what stands behind it. Those of its methods that say so accept nil, for one that is unknown.
type Server struct {
	Service  *corev1.Service
	Replicas []*Observation
	// Objects is nil if ObjectsErr says why they cannot be read.
	Objects    *Objects
	ObjectsErr error
	// Deployment runs its pods: the one that install made, or else the original. It may be nil.
	Deployment *appsv1.Deployment
	// OriginalSource and OwnSource are those of Objects.Original and of the Deployment that podptr has, or nil without those.
	OriginalSource, OwnSource *Source
	Custom                    *CustomFile // nil if there is none
	// Autoscaler scales the original Deployment, unless it is zero.
	Autoscaler    Autoscaler
	AutoscalerErr error
	// Addresses are some pods': the replicas', and more after [Describer.SamplePods].
	Addresses []netip.Addr
	// AccountLacks lists the rights that podptr needs, and that its ServiceAccount lacks.
	AccountLacks []string
	AccountErr   error
	// Policies are those of its namespace. They are set by [Describer.Examine].
	Policies []networkingv1.NetworkPolicy
}

// An Observation is what could be learnt about one replica.
type Observation struct {
	Replica
	*Source
	Metrics    Metrics
	MetricsErr error

	// These are set by [Describer.Examine].
	NotReady     error  // why not, if the pod is not ready
	WrongAnswer  error  // if it is ready but of no use
	FailedReload string // the log's line, if the last reload failed
}

func (d *Describer) describe(ctx context.Context, svc *corev1.Service) (*Server, error) {
	client := d.cluster.Client
	replicas, err := ListReplicas(ctx, client, svc)
	if err != nil {
		return nil, err
	}
	s, files := &Server{Service: svc}, mounts.NewReader(client.CoreV1(), svc.Namespace)
	read := func(pod *corev1.PodSpec) *Source {
		source := ReadSource(ctx, client, svc, pod)
		source.ReadImports(ctx, files)
		return source
	}
	for _, r := range replicas {
		if r.Pod.Labels[LabelRole] != RoleTrial {
			s.Replicas, s.Addresses = append(s.Replicas, &Observation{Replica: r, Source: read(&r.Pod.Spec)}), append(s.Addresses, OwnAddresses(r.Pod)...)
		}
	}
	eachReplica(s.Replicas, func(o *Observation) { o.Metrics, o.MetricsErr = o.Replica.Metrics(ctx, d.cluster.Dial, o.Corefile) })

	if s.Objects, s.ObjectsErr = ReadObjects(ctx, client, svc.Namespace, svc); s.ObjectsErr == nil {
		if s.Deployment = s.Objects.Deployment; IsStandalone(svc) {
			s.Deployment = cmp.Or(s.Deployment, s.Objects.firstBehindService())
		}
		if s.Deployment != nil {
			s.OwnSource = read(&s.Deployment.Spec.Template.Spec)
		}
		if original := s.Objects.Original; original != nil {
			s.Deployment, s.OriginalSource = cmp.Or(s.Deployment, original), read(&original.Spec.Template.Spec)
			s.Autoscaler, s.AutoscalerErr = findAutoscaler(ctx, client, original, s.Objects.Deployments)
		}
	}
	s.Custom = s.Source().findCustomFile(ctx, files)
	d.Servers = append(d.Servers, s)
	return s, nil
}

// eachReplica calls visit for several replicas at a time.
func eachReplica(replicas []*Observation, visit func(*Observation)) {
	var group errgroup.Group
	group.SetLimit(ParallelRequests)
	for _, o := range replicas {
		group.Go(func() error { visit(o); return nil })
	}
	_ = group.Wait() // none fails
}

// RunsOurImage is false if the image is another build of CoreDNS, or if that cannot be told.
func (o *Observation) RunsOurImage() bool { return strings.Contains(o.Metrics.Revision, "-podptr.") }

// RunsPodptr goes by the metrics, which tell what runs, or else by the Corefile, which tells what will after a reload.
func (o *Observation) RunsPodptr() (runs, known bool) {
	if o.MetricsErr == nil {
		return o.Metrics.Podptr, true
	}
	return o.Whole != nil && o.Whole.HasPodptr(), o.Whole != nil
}

// String returns NAMESPACE/NAME.
func (s *Server) String() string { return s.Service.Namespace + "/" + s.Service.Name }

// Address is the one for a resolv.conf or the forward plugin.
func (s *Server) Address() string { return s.Service.Spec.ClusterIP }

// IsStandalone reports whether s runs beside cluster DNS.
func (s *Server) IsStandalone() bool { return IsStandalone(s.Service) }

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

// MeantToHavePodptr reports whether anybody has begun to give s podptr.
func (s *Server) MeantToHavePodptr() bool {
	return s.HasPodptr() || s.MadeByInstall() || slices.ContainsFunc(s.Replicas, func(o *Observation) bool {
		return o.RunsOurImage() || o.Corefile != nil && o.Corefile.HasPodptr()
	})
}

// Source returns the configuration that stands for the server's, or nil if none can be read. That of replicas which get
// queries and have podptr comes first, and that of a Deployment without pods last. It accepts nil.
func (s *Server) Source() *Source {
	if s == nil {
		return nil
	}
	var readable, withPodptr *Source
	for _, o := range slices.Concat(s.Ready(), s.Replicas) {
		if o.Whole != nil {
			if readable = cmp.Or(readable, o.Source); o.Whole.HasPodptr() {
				withPodptr = cmp.Or(withPodptr, o.Source)
			}
		}
	}
	for _, template := range []*Source{s.OwnSource, s.OriginalSource} {
		if template != nil && template.Whole != nil {
			readable = cmp.Or(readable, template)
		}
	}
	return cmp.Or(withPodptr, readable)
}

// Corefile returns that of Source, with its imports, or nil. It accepts nil.
func (s *Server) Corefile() *corefile.Whole {
	if source := s.Source(); source != nil {
		return source.Whole
	}
	return nil
}

// Manager returns what would revert a change to the server's Corefile, as far as can be seen.
func (s *Server) Manager() (m Manager) {
	if s.Deployment != nil {
		m = ManagerOf(s.Deployment)
	} else { // a DaemonSet, as on OpenShift
		m = ManagerOf(s.Service)
	}
	if source := s.Source(); source != nil {
		m = cmp.Or(m, ManagerOf(source.Object))
	}
	return m
}

// MadeByInstall reports whether the server has objects or pods that the install command made. It accepts nil.
func (s *Server) MadeByInstall() bool {
	return s != nil && (MadeByInstall(s.Service) || s.Objects.Installed() ||
		slices.ContainsFunc(s.Replicas, func(o *Observation) bool { return MadeByInstall(o.Pod) }))
}
