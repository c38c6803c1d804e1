package check

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// A server is one that is asked about the members: a replica of the DNS that they use, or the one that --dns names.
type server struct {
	name     string
	dial     func(context.Context) (net.Conn, error)
	podptr   bool            // whether it is known to run podptr
	corefile *corefile.Whole // nil if it cannot be read
}

func (in *inquiry) findServers(ctx context.Context, c cmdutil.Cluster, address string) error {
	if in.route.CommandLine, in.route.Kind = c.CommandLine, clusterdns.Unknown; address != "" {
		in.servers = []*server{{name: address, dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}}}
		in.note("DNS: %s, which may or may not run podptr.", address)
		return nil
	}
	var addr netip.Addr
	if m := in.findMember(func(m *member) bool { return len(m.addrs) > 0 }); m != nil {
		addr = m.addrs[0]
	}
	dns, spec := clusterdns.Describe(ctx, c, "", ""), &in.members[0].pod.Spec
	switch in.route = dns.Route(ctx, clusterdns.Nameserver(spec), addr); {
	case in.route.Asked == nil && clusterdns.Nameserver(spec) != "":
		in.note("The pods ask %s, whose pods could not be found. Cluster DNS stands in for it; --dns names another server.", clusterdns.Nameserver(spec))
		in.route = dns.Route(ctx, "", addr)
	case spec.DNSPolicy == corev1.DNSDefault || spec.HostNetwork && spec.DNSPolicy != corev1.DNSClusterFirstWithHostNet:
		in.note("By their dnsPolicy the pods ask the node's resolver. Cluster DNS stands in for it; --dns names another server.")
	}
	asked := in.route.Asked
	if asked == nil {
		return fmt.Errorf("%w; name a server with --dns", dns.ClusterErr)
	}
	for _, o := range asked.Replicas {
		if runs, _ := o.RunsPodptr(); in.noteReplica(o) {
			in.servers = append(in.servers, &server{name: o.Pod.Name, dial: o.DNS(c.Dial).Dial, podptr: runs, corefile: o.Whole})
		}
	}
	if len(in.servers) == 0 {
		return fmt.Errorf("no pod of the DNS Service %s is ready", asked)
	}
	in.note("DNS: %s, behind Service %s.", serverNames(in.servers), asked)
	if upstream := in.route.Upstream; upstream != nil {
		in.note("The pods' reverse zone is forwarded to Service %s.", upstream)
		for _, o := range upstream.Replicas {
			in.noteReplica(o)
		}
	}
	return nil
}

// noteReplica says what is amiss with a replica or could not be read, and reports whether it gets queries.
func (in *inquiry) noteReplica(o *clusterdns.Observation) bool {
	if !o.Ready() {
		in.note("DNS replica %s is not ready, and was not asked.", o.Pod.Name)
		return false
	}
	if o.WholeErr != nil {
		in.note("Could not read the Corefile: %v.", o.WholeErr)
	} else {
		for _, err := range o.Whole.Unread {
			in.note("Could not read a part of the Corefile: %v.", err)
		}
	}
	if _, known := o.RunsPodptr(); !known {
		in.note("Could not tell whether DNS replica %s runs podptr: %v.", o.Pod.Name, o.MetricsErr)
	}
	if m := o.Metrics; m.Podptr && (!m.Synced || !m.WatchHealthy) {
		in.note("In DNS replica %s podptr is not in touch with the API server, so new members can be refused. Its log says why.", o.Pod.Name)
	}
	return true
}

func serverNames(servers []*server) string {
	var names []string
	for _, s := range servers {
		names = append(names, s.name)
	}
	return strings.Join(names, ", ")
}

// reverseServers returns the replicas that answer the members' PTR queries themselves, as far as they are known.
func (in *inquiry) reverseServers() []*clusterdns.Observation {
	switch {
	case in.servers == nil || in.forwardsElsewhere():
		return nil
	case in.route.Upstream != nil:
		return in.route.Upstream.Ready()
	}
	return in.route.Asked.Ready()
}

// forwardsElsewhere reports whether the members' names come from a server that is not known.
func (in *inquiry) forwardsElsewhere() bool {
	f := in.route.Asked.Corefile()
	return f != nil && in.route.Addr.IsValid() && !f.ReverseRoute(in.route.Addr).KnowsPods() && in.route.Upstream == nil && in.anyMember(func(m *member) bool {
		return slices.ContainsFunc(m.observations, func(o observation) bool { return slices.Contains(o.ptrs, in.name(m)) })
	})
}
