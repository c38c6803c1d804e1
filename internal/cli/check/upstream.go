package check

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// An upstream is a Service to which a server forwards.
type upstream struct {
	service *corev1.Service
	servers []*server // its ready pods
}

// reverseRoute returns the route in s of the members' PTR queries. The boolean is false if that is unknown.
func (in *inquiry) reverseRoute(s *server) (corefile.Route, bool) {
	m := in.findMember(func(m *member) bool { return len(m.addrs) > 0 })
	if m == nil || s.corefile == nil {
		return corefile.Route{}, false
	}
	return s.corefile.ReverseRoute(m.addrs[0]), true
}

// findUpstreams follows the forwarding of the members' PTR queries one step, as to a standalone podptr.
func (in *inquiry) findUpstreams(ctx context.Context, c cmdutil.Cluster) {
	found := map[string]*upstream{} // by the addresses forwarded to
	for _, s := range in.servers {
		route, _ := in.reverseRoute(s)
		key := strings.Join(route.Upstreams, " ")
		if _, done := found[key]; !done {
			found[key] = in.describeUpstream(ctx, c, route.Upstreams)
		}
		s.upstream = found[key]
	}
}

func (in *inquiry) describeUpstream(ctx context.Context, c cmdutil.Cluster, addresses []string) *upstream {
	service := serviceAt(ctx, c, addresses...)
	if service == nil {
		return nil
	}
	in.note("The pods' reverse zone is forwarded to Service %s/%s.", service.Namespace, service.Name)
	servers, err := in.describeReplicas(ctx, c, service)
	if err != nil {
		return nil // as for a server outside the cluster, whose state is unknown too
	}
	return &upstream{service, servers}
}

// reverseServers returns the servers that answer the members' PTR queries themselves, as far as they are known.
func (in *inquiry) reverseServers() []*server {
	var servers []*server
	for _, s := range in.servers {
		switch {
		case s.upstream != nil:
			servers = appendNew(servers, s.upstream.servers...)
		case !in.forwardsElsewhere(s):
			servers = append(servers, s)
		}
	}
	return servers
}

// forwardsElsewhere reports whether s has the members' names from a server that is not known.
func (in *inquiry) forwardsElsewhere(s *server) bool {
	route, known := in.reverseRoute(s)
	return known && !route.KnowsPods() && s.upstream == nil && in.anyMember(func(m *member) bool {
		for _, o := range m.observations {
			if slices.Contains(o.servers, s) && slices.Contains(o.ptrs, in.name(m)) {
				return true
			}
		}
		return false
	})
}
