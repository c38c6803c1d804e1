package clusterdns

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/mounts"
)

// ParallelRequests to replicas spare the API server in clusters that have many.
const ParallelRequests = 8

// LabelRole is on all that the install command makes. Later releases must go on reading its values.
const (
	LabelRole      = "podptr.github.io/role"
	RoleClusterDNS = "cluster-dns"
	RoleStandalone = "standalone"
	// RoleTrial is that of a trial pod, which the Service selects but never sends queries to.
	RoleTrial = "trial"
)

// Installed reports whether the install command has made object, or the Deployment that it is a pod of.
func Installed(object metav1.Object) bool {
	role := object.GetLabels()[LabelRole]
	return role == RoleClusterDNS || role == RoleStandalone
}

// A Server is a DNS Service and what stands behind it. Its methods accept nil, for one that is unknown.
type Server struct {
	Service  *corev1.Service
	Replicas []*Observation
	// Deployment runs its pods. Of several it is the one that install made, or else the one with the most
	// replicas. It is nil if there is none, and if DeploymentErr says that the user may not see it.
	Deployment    *appsv1.Deployment
	DeploymentErr error
	// Autoscaler is the name of one that scales that Deployment, or "".
	Autoscaler string
}

// An Observation is what could be learnt about one replica.
type Observation struct {
	Replica
	Config Config // zero if the pod's Corefile is not from a ConfigMap

	// Corefile is as its ConfigMap has it now, or nil. Broken says why CoreDNS could not read it either, if that is so.
	Corefile *corefile.File
	Broken   error
	// Whole is the Corefile with the files that it imports. If it is nil, WholeErr says why.
	Whole    *corefile.Whole
	WholeErr error

	Metrics    Metrics
	MetricsErr error
}

func (d *Describer) describe(ctx context.Context, svc *corev1.Service) (*Server, error) {
	client := d.cluster.Client
	replicas, err := ListReplicas(ctx, client, svc)
	if err != nil {
		return nil, err
	}
	s, files := &Server{Service: svc}, mounts.NewReader(client.CoreV1(), svc.Namespace)
	var group errgroup.Group
	group.SetLimit(ParallelRequests)
	for _, r := range replicas {
		if r.Pod.Labels[LabelRole] == RoleTrial {
			continue
		}
		o := &Observation{Replica: r}
		o.Whole, o.WholeErr = r.WholeCorefile(ctx, files)
		s.Replicas = append(s.Replicas, o)
		group.Go(func() error {
			d.observe(ctx, o)
			return nil
		})
	}
	_ = group.Wait() // errors are in the observations

	list, err := client.AppsV1().Deployments(svc.Namespace).List(ctx, metav1.ListOptions{})
	if s.DeploymentErr = err; err == nil {
		if s.Deployment = deploymentBehind(svc, list.Items); s.Deployment != nil {
			found, _ := FindAutoscaler(ctx, client, s.Deployment, list.Items) // install reports the error
			s.Autoscaler = found.Name
		}
	}
	d.servers = append(d.servers, s)
	return s, nil
}

func (d *Describer) observe(ctx context.Context, o *Observation) {
	config, cm, err := ReadConfig(ctx, d.cluster.Client, o.Pod.Namespace, &o.Pod.Spec)
	if o.Config = config; apierrors.IsNotFound(err) {
		o.Broken = err
	} else if err == nil {
		if o.Corefile, err = config.Parse(cm, o.DNSPort); !errors.As(err, new(corefile.DomainError)) {
			o.Broken = err
		}
	}
	o.Metrics, o.MetricsErr = o.Replica.Metrics(ctx, d.cluster.Dial, o.Corefile)
}

// Selects reports whether svc sends queries to d's pods.
func Selects(svc *corev1.Service, d *appsv1.Deployment) bool {
	return labels.SelectorFromSet(svc.Spec.Selector).Matches(labels.Set(d.Spec.Template.Labels))
}

// Replicas returns how many pods d wants, which is none if d is nil.
func Replicas(d *appsv1.Deployment) int32 {
	if d == nil {
		return 0
	}
	return ptr.Deref(d.Spec.Replicas, 1)
}

func deploymentBehind(svc *corev1.Service, all []appsv1.Deployment) (best *appsv1.Deployment) {
	for i := range all {
		switch d := &all[i]; {
		case !Selects(svc, d):
		case Installed(d):
			return d
		case best == nil || Replicas(d) > Replicas(best):
			best = d
		}
	}
	return best
}

// Container returns the one that runs CoreDNS.
func (o *Observation) Container() *corev1.Container {
	return &o.Pod.Spec.Containers[o.Config.Container]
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

// Is reports whether one of servers, which are written as for [Addresses], is s.
func (s *Server) Is(servers ...string) bool {
	return s != nil && hasAddress(s.Service, Addresses(servers...))
}

// Ready returns the replicas that get queries.
func (s *Server) Ready() []*Observation {
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Replicas), func(o *Observation) bool { return !o.Ready() })
}

// HasPodptr reports whether s is a standalone, or some replica of it runs podptr.
func (s *Server) HasPodptr() bool {
	return s != nil && (IsStandalone(s.Service) || slices.ContainsFunc(s.Replicas, func(o *Observation) bool { runs, _ := o.RunsPodptr(); return runs }))
}

// Representative returns the replica whose Corefile stands for the server's, or nil. Replicas that get queries and have podptr come first.
func (s *Server) Representative() *Observation {
	if s == nil {
		return nil
	}
	var readable, withPodptr *Observation
	for _, o := range slices.Concat(s.Ready(), s.Replicas) {
		if o.Whole != nil {
			if readable = cmp.Or(readable, o); o.Whole.HasPodptr() {
				withPodptr = cmp.Or(withPodptr, o)
			}
		}
	}
	return cmp.Or(withPodptr, readable)
}

// Corefile returns the server's, with its imports, or nil if none can be read.
func (s *Server) Corefile() *corefile.Whole {
	if o := s.Representative(); o != nil {
		return o.Whole
	}
	return nil
}

// Manager returns what manages the server's Deployment, as far as can be seen.
func (s *Server) Manager() Manager {
	if s == nil || s.Deployment == nil {
		return Manager{}
	}
	return ManagerOf(s.Deployment)
}

// Installed reports whether the install command made the server's pods.
func (s *Server) Installed() bool {
	return s != nil && (Installed(s.Service) || s.Deployment != nil && Installed(s.Deployment) ||
		slices.ContainsFunc(s.Replicas, func(o *Observation) bool { return Installed(o.Pod) }))
}
