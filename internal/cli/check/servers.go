package check

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/replica"
)

// presence is whether a server runs podptr.
type presence int

const (
	unknown presence = iota
	absent
	present
)

// A server is a replica of cluster DNS, or the one that --dns names.
type server struct {
	name     string
	dial     func(context.Context) (net.Conn, error)
	podptr   presence
	corefile *corefile.File // nil if it cannot be read
	edit     string         // the command that edits the Corefile, if that is known
}

func (in *inquiry) findServers(ctx context.Context, c connect.Cluster, address string) error {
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
	replicas, err := replica.List(ctx, c.Client, service)
	if err != nil {
		return fmt.Errorf("%w; name a server with --dns", err)
	}
	var names []string
	for _, r := range replicas {
		if !r.Ready() {
			in.note("DNS replica %s is not ready, and was not asked.", r.Pod.Name)
			continue
		}
		in.servers = append(in.servers, in.describeReplica(ctx, c, r))
		names = append(names, r.Pod.Name)
	}
	if len(names) == 0 {
		return fmt.Errorf("no pod of the DNS Service %s/%s is ready", service.Namespace, service.Name)
	}
	in.note("DNS: %s, behind Service %s/%s.", strings.Join(names, ", "), service.Namespace, service.Name)
	return nil
}

// dnsService returns the Service that the members ask: the one in their dnsConfig, or cluster DNS.
func (in *inquiry) dnsService(ctx context.Context, c connect.Cluster) (*corev1.Service, error) {
	switch spec := in.members[0].pod.Spec; {
	case spec.DNSPolicy == corev1.DNSNone && spec.DNSConfig != nil && len(spec.DNSConfig.Nameservers) > 0:
		nameserver := spec.DNSConfig.Nameservers[0]
		if services, err := c.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{}); err == nil {
			for _, s := range services.Items {
				if slices.Contains(s.Spec.ClusterIPs, nameserver) && len(s.Spec.Selector) > 0 {
					return &s, nil
				}
			}
		}
		in.note("The pods ask %s, whose pods could not be found. Cluster DNS stands in for it; --dns names another server.", nameserver)
	case spec.DNSPolicy == corev1.DNSDefault || spec.HostNetwork && spec.DNSPolicy != corev1.DNSClusterFirstWithHostNet:
		in.note("By their dnsPolicy the pods ask the node's resolver. Cluster DNS stands in for it; --dns names another server.")
	}
	return replica.FindService(ctx, c.Client, "", "")
}

// describeReplica makes do without the Corefile and the metrics, which only sharpen the advice.
func (in *inquiry) describeReplica(ctx context.Context, c connect.Cluster, r replica.Replica) *server {
	s := &server{name: r.Pod.Name, dial: r.DNS(c.Dial).Dial}
	if config, err := replica.FindConfig(&r.Pod.Spec); err == nil {
		s.edit = fmt.Sprintf("kubectl -n %s edit configmap %s", r.Pod.Namespace, config.ConfigMap)
	}
	if file, err := r.Corefile(ctx, c.Client); err == nil {
		s.corefile = file
	}

	// The metrics tell what runs; the Corefile only what will after a reload.
	metrics, err := r.Metrics(ctx, c.Dial, s.corefile)
	switch {
	case err != nil && s.corefile == nil:
		in.note("Could not tell whether DNS replica %s runs podptr: %v.", s.name, err)
	case metrics.Podptr || err != nil && s.corefile.HasPodptr():
		s.podptr = present
	default:
		s.podptr = absent
	}
	if metrics.Podptr && (!metrics.Synced || !metrics.WatchHealthy) {
		in.note("In DNS replica %s podptr is not in touch with the API server, so new members can be refused. Its log says why.", s.name)
	}
	return s
}
