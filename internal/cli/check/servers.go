package check

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/mounts"
	"github.com/podptr/podptr/internal/stanza"
)

// presence is whether a server runs podptr.
type presence int

const (
	podptrUnknown presence = iota
	podptrAbsent
	podptrPresent
)

// A server is a replica of cluster DNS, one that cluster DNS forwards to, or the one that --dns names.
type server struct {
	name      string
	dial      func(context.Context) (net.Conn, error)
	podptr    presence
	started   time.Time       // zero if unknown
	corefile  *corefile.Whole // nil if it cannot be read
	namespace string
	configMap string // the one with the Corefile, if that is known
	installed bool   // whether it is one that "kubectl podptr install" made
	// upstream is where it forwards the members' PTR queries, if that is a Service of the cluster.
	upstream *upstream
}

func (in *inquiry) findServers(ctx context.Context, c cmdutil.Cluster, address string) error {
	if address != "" {
		in.servers = []*server{{name: address, dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}}}
		in.note("DNS: %s, which may or may not run podptr.", address)
		return nil
	}
	service, err := in.dnsService(ctx, c)
	if err != nil {
		return fmt.Errorf("%w; name a server with --dns", err)
	}
	if in.servers, err = in.describeReplicas(ctx, c, service); err != nil {
		return fmt.Errorf("%w; name a server with --dns", err)
	}
	if len(in.servers) == 0 {
		return fmt.Errorf("no pod of the DNS Service %s/%s is ready", service.Namespace, service.Name)
	}
	in.note("DNS: %s, behind Service %s/%s.", serverNames(in.servers), service.Namespace, service.Name)
	in.findUpstreams(ctx, c)
	return nil
}

func serverNames(servers []*server) string {
	var names []string
	for _, s := range servers {
		names = append(names, s.name)
	}
	return strings.Join(names, ", ")
}

// dnsService returns the Service that the members ask: the one in their dnsConfig, or cluster DNS.
func (in *inquiry) dnsService(ctx context.Context, c cmdutil.Cluster) (*corev1.Service, error) {
	switch spec := in.members[0].pod.Spec; {
	case spec.DNSPolicy == corev1.DNSNone && spec.DNSConfig != nil && len(spec.DNSConfig.Nameservers) > 0:
		nameserver := spec.DNSConfig.Nameservers[0]
		if service := serviceAt(ctx, c, nameserver); service != nil {
			return service, nil
		}
		in.note("The pods ask %s, whose pods could not be found. Cluster DNS stands in for it; --dns names another server.", nameserver)
	case spec.DNSPolicy == corev1.DNSDefault || spec.HostNetwork && spec.DNSPolicy != corev1.DNSClusterFirstWithHostNet:
		in.note("By their dnsPolicy the pods ask the node's resolver. Cluster DNS stands in for it; --dns names another server.")
	}
	return clusterdns.FindService(ctx, c.Client, "", "")
}

// serviceAt returns the Service with pods that has one of the addresses, or nil. An address may have a port.
func serviceAt(ctx context.Context, c cmdutil.Cluster, addresses ...string) *corev1.Service {
	var addrs []netip.Addr
	for _, address := range addresses {
		if hostAndPort, err := hostPort(strings.TrimPrefix(address, "dns://")); err == nil {
			if parsed, err := netip.ParseAddrPort(hostAndPort); err == nil {
				addrs = append(addrs, parsed.Addr())
			}
		}
	}
	if len(addrs) == 0 {
		return nil
	}
	services, err := c.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, s := range services.Items {
		if len(s.Spec.Selector) > 0 && slices.ContainsFunc(parseAddrs(s.Spec.ClusterIPs...), func(addr netip.Addr) bool { return slices.Contains(addrs, addr) }) {
			return &s
		}
	}
	return nil
}

// describeReplicas returns the ready pods of a DNS Service.
func (in *inquiry) describeReplicas(ctx context.Context, c cmdutil.Cluster, service *corev1.Service) ([]*server, error) {
	replicas, err := clusterdns.ListReplicas(ctx, c.Client, service)
	if err != nil {
		return nil, err
	}
	files := mounts.NewReader(c.Client.CoreV1(), service.Namespace)
	var servers []*server
	for _, r := range replicas {
		if r.Ready() {
			servers = append(servers, in.describeReplica(ctx, c, files, r))
		} else {
			in.note("DNS replica %s is not ready, and was not asked.", r.Pod.Name)
		}
	}
	return servers, nil
}

// describeReplica makes do without the Corefile and the metrics, which only sharpen the advice.
func (in *inquiry) describeReplica(ctx context.Context, c cmdutil.Cluster, files *mounts.Reader, r clusterdns.Replica) *server {
	s := &server{name: r.Pod.Name, dial: r.DNS(c.Dial).Dial, namespace: r.Pod.Namespace, started: r.Pod.CreationTimestamp.Time, installed: clusterdns.Installed(r.Pod)}
	if config, err := clusterdns.FindConfig(&r.Pod.Spec); err == nil {
		s.configMap = config.ConfigMap
	}
	var file *corefile.File
	if whole, err := r.WholeCorefile(ctx, files); err != nil {
		in.note("Could not read the Corefile: %v.", err)
	} else {
		s.corefile, file = whole, whole.File
		for _, err := range whole.Unread {
			in.note("Could not read a part of the Corefile: %v.", err)
		}
	}

	// The metrics tell what runs; the Corefile only what will after a reload.
	metrics, err := r.Metrics(ctx, c.Dial, file)
	switch {
	case err != nil && file == nil:
		in.note("Could not tell whether DNS replica %s runs podptr: %v.", s.name, err)
	case metrics.Podptr || err != nil && file.HasPodptr():
		s.podptr = podptrPresent
	default:
		s.podptr = podptrAbsent
	}
	if metrics.Podptr && (!metrics.Synced || !metrics.WatchHealthy) {
		in.note("In DNS replica %s podptr is not in touch with the API server, so new members can be refused. Its log says why.", s.name)
	}
	return s
}

// options returns those of podptr in s. Where they are unknown they are zero, which turns nothing on.
func (s *server) options() *stanza.Options {
	var options stanza.Options
	if s.podptr == podptrPresent && s.corefile != nil {
		options, _ = s.corefile.PodptrOptions(netip.Addr{}) // a stanza that does not parse is not the one that runs
	}
	return &options
}
