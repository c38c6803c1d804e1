package clusterdns

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/access"
)

// A Scope says which of a snapshot's costly parts to read. The others stay unknown.
type Scope struct {
	// Health asks each replica a question, finds out why any is not ready, and looks up the objects that podptr's options name.
	Health bool
	// AllPods lists every pod. PodsOfStandalone does so only if the subject is a standalone, and Workloads then lists those too.
	AllPods, PodsOfStandalone, Workloads bool
	// Clients are the pods whose routes [Snapshot.Follow] will be asked for.
	Clients []Client
}

// A loader fills in a Snapshot.
type loader struct {
	*Snapshot
	cluster kube.Cluster
	fail    context.CancelCauseFunc
	// services are those of the whole cluster, listed when they are first needed.
	services func() Part[[]corev1.Service]

	mu sync.Mutex // guards Forbidden, since replicas are examined side by side
}

// Load reads cluster DNS and any standalone podptr. What the user may not read is unknown in the
// snapshot. Load fails if the selection is wrong, or if a read goes on failing for another reason.
func Load(ctx context.Context, cluster kube.Cluster, selection Selection, scope Scope) (*Snapshot, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	l := &loader{Snapshot: &Snapshot{CommandLine: cluster.CommandLine, Selection: selection}, cluster: cluster, fail: fail}
	l.services = sync.OnceValue(func() Part[[]corev1.Service] { return l.listAllServices(ctx) })

	l.findServers(ctx)
	l.shareDomain()
	l.StandIn = l.findStandIn(ctx)
	if server, found := l.ClusterDNS.Get(); found && server.Deployment != nil {
		l.PodSample = l.samplePods(ctx)
	}
	aboutStandalone := l.Subject().Value().IsStandalone()
	if scope.AllPods || scope.PodsOfStandalone && aboutStandalone {
		l.Pods = l.listPods(ctx)
	}
	if scope.Workloads && aboutStandalone {
		l.Workloads = l.listWorkloads(ctx)
	}
	clients := slices.Concat(scope.Clients, l.listedClients())
	for _, client := range clients {
		l.readRoute(ctx, client)
	}
	if scope.Health {
		l.examine(ctx)
	}
	if scope.Health || len(scope.Clients) > 0 {
		l.readSurroundings(ctx, clients)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return l.Snapshot, nil
}

// readSurroundings reads what else decides whether the clients' queries reach podptr.
func (l *loader) readSurroundings(ctx context.Context, clients []Client) {
	for _, server := range l.servers {
		server.Policies = l.listPolicies(ctx, server)
	}
	if l.Standalone.Present() {
		l.DNSConfigPolicies = l.listDNSConfigPolicies(ctx)
	}
	if l.DNSConfigPolicies.Present() {
		l.NamespaceLabels = l.listNamespaceLabels(ctx)
	}
	if slices.ContainsFunc(clients, func(c Client) bool { return c.Nameserver != "" && l.IsNoService(c.Nameserver) }) {
		l.serviceRanges = l.listServiceRanges(ctx)
	}
}

// note takes the error of a read, or nil. It records a read that is forbidden, and ends Load at one that has failed.
func (l *loader) note(err error) {
	read, isRead := errors.AsType[*kube.ReadError](err)
	switch {
	case !isRead || apierrors.IsNotFound(err):
	case apierrors.IsForbidden(err):
		l.mu.Lock()
		defer l.mu.Unlock()
		if !slices.ContainsFunc(l.Forbidden, func(known *kube.ReadError) bool { return known.What == read.What }) {
			l.Forbidden = append(l.Forbidden, read)
		}
	default:
		l.fail(read)
	}
}

// partOf turns the result of a read into a part.
func partOf[T any](l *loader, value T, err error) Part[T] {
	l.note(err)
	switch {
	case err == nil:
		return presentPart(value)
	case apierrors.IsNotFound(err):
		return absentPart[T](err)
	}
	return unknownPart[T](err)
}

// findServers sets ClusterDNS, Standalone, and the one that the user has selected.
func (l *loader) findServers(ctx context.Context) {
	l.selected = l.readServer(ctx, l.findService(ctx, l.Selection))
	switch {
	case l.selected.Value().IsStandalone():
		l.ClusterDNS, l.Standalone = l.readServer(ctx, l.findService(ctx, Selection{})), l.selected
		return
	case l.selected.Present() || l.Selection == Selection{}:
		l.ClusterDNS = l.selected
	default: // that a namespace has no DNS Service says nothing about the rest of the cluster
		l.ClusterDNS = l.readServer(ctx, l.findService(ctx, Selection{}))
	}
	l.Standalone = l.readServer(ctx, l.findStandalone(ctx))
}

// shareDomain gives a direct-only standalone's Corefile the domain of cluster DNS, to be judged by.
func (l *loader) shareDomain() {
	standalone, found := l.Standalone.Get()
	if theirs := l.ClusterDNS.Value().Corefile(); found && theirs != nil {
		for _, source := range standalone.sources() {
			if source.Corefile != nil && source.Expanded != nil {
				source.Corefile, source.Expanded.File = source.Corefile.InDomain(theirs.Domain()), source.Expanded.InDomain(theirs.Domain())
			}
		}
	}
}

// readServer reads what stands behind a Service.
func (l *loader) readServer(ctx context.Context, service Part[*corev1.Service]) Part[*Server] {
	svc, found := service.Get()
	if !found {
		return missingLike[*Server](service)
	}
	client := l.cluster.Client
	replicas, err := ListReplicas(ctx, client, svc)
	if err != nil {
		return partOf[*Server](l, nil, err)
	}
	s, sources := &Server{Service: svc}, newSourceReader(l, svc)
	for _, r := range replicas {
		if r.Pod.Labels[LabelRole] != RoleTrial {
			s.Replicas = append(s.Replicas, &Observation{Replica: r, Source: sources.read(ctx, &r.Pod.Spec)})
		}
	}
	eachReplica(s.Replicas, func(o *Observation) { o.Metrics, o.MetricsErr = o.Replica.Metrics(ctx, l.cluster.Dial, o.Corefile) })

	objects, err := ReadObjects(ctx, client, svc.Namespace, svc)
	if s.Objects = partOf(l, objects, err); err == nil {
		l.readDeployments(ctx, s, sources)
	}
	s.Custom = s.Source().findCustomFile(ctx, sources.files)
	s.classify()
	l.servers = append(l.servers, s)
	return presentPart(s)
}

// readDeployments adds what follows from a server's objects.
func (l *loader) readDeployments(ctx context.Context, s *Server, sources *sourceReader) {
	objects := s.Objects.Value()
	s.Deployment = objects.Deployment
	if IsStandalone(s.Service) {
		s.Deployment = cmp.Or(s.Deployment, objects.firstBehindService())
	}
	if s.Deployment != nil {
		s.OwnSource = sources.read(ctx, &s.Deployment.Spec.Template.Spec)
	}
	if original := objects.Original; original != nil {
		s.Deployment, s.OriginalSource = cmp.Or(s.Deployment, original), sources.read(ctx, &original.Spec.Template.Spec)
		s.Autoscaler = l.findAutoscaler(ctx, original, objects.Deployments)
		account := cmp.Or(s.Deployment.Spec.Template.Spec.ServiceAccountName, "default")
		lacking, err := access.AccountLacks(ctx, l.cluster.Client, s.Service.Namespace, account, toRunPodptr)
		s.AccountLacks = partOf(l, lacking, err)
	}
}

var toRunPodptr = []access.Permission{
	{Verbs: "list watch", Resource: "pods", Everywhere: true},
	{Verbs: "list watch", Resource: "services", Everywhere: true},
}

// ParallelRequests to replicas spare the API server in clusters that have many.
const ParallelRequests = 8

// eachReplica calls visit for several replicas at a time.
func eachReplica(replicas []*Observation, visit func(*Observation)) {
	var group errgroup.Group
	group.SetLimit(ParallelRequests)
	for _, o := range replicas {
		group.Go(func() error { visit(o); return nil })
	}
	_ = group.Wait() // none fails
}
