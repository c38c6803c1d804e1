package diagnose

import (
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/check/evidence"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// This file has the advice about cluster DNS that several findings give.

// inCorefile begins an instruction about the Corefile of the server that the members ask.
func inCorefile(e etcd) string {
	return "In" + strings.TrimPrefix(e.Route.InCorefile(e.Route.Asked), "in")
}

// orSetOption is an alternative to the step before it: to give podptr an option.
func orSetOption(e etcd, option string) steps {
	fix := e.Route.SetOption(e.Service.Namespace, option)
	fix[0] = fix[0].Or()
	return fix
}

// getPodptr says how the members' PTR queries come to reach a podptr.
func getPodptr(e etcd) steps {
	if e.Route.PodptrServer() != nil { // but not every replica has it, or not in the block that takes them
		return steps{do("Give podptr to every replica, in the server block that takes the pods' reverse zone. This shows what they have:", e.Route.PluginCommand("status"))}
	}
	fix, _ := e.Route.Reach(e.Service.Namespace)
	return fix
}

func gaps(e etcd) []advice.Problem { return e.Route.Problems(e.Service.Namespace, e.Service.Name) }

// forwardRoute is zero if the Corefile is unknown.
func forwardRoute(s *evidence.Server, name string) corefile.Route {
	if s.Corefile == nil {
		return corefile.Route{}
	}
	return s.Corefile.ForwardRoute(name)
}

// missingRecordFix is for a query that, as far as can be told, reaches a plugin that should know the member.
func missingRecordFix(e etcd, s *evidence.Server, route corefile.Route, rcode int) steps {
	switch {
	case s.Corefile != nil && s.Corefile.HidesServices():
		return steps{do(inCorefile(e) + ", let the kubernetes plugin's namespaces, labels and namespace_labels admit this Service.")}
	case len(gaps(e)) > 0:
		return steps{gaps(e)[0].Fix}
	case s.Corefile != nil && len(s.Corefile.Unread) > 0:
		return steps{do("See whether a file that the Corefile imports, and that could not be read, takes the query.")}
	case len(route.Filters) > 0:
		return steps{do(inCorefile(e) + ", see whether " + strings.Join(route.Filters, " or ") + " changes or refuses the query.")}
	case s.Podptr || rcode != dns.RcodeNameError:
		return steps{do("Read the log of " + s.Name + ", and see that it has loaded the present Corefile, and that its zones hold the pods' addresses.")}
	}
	return append(steps{do("A miss from before the pod's address was reported stays cached, usually for 30 s: check again. podptr prevents such misses.")}, getPodptr(e)...)
}

// reverseServers returns the replicas that answer the members' PTR queries themselves, as far as they are known.
func reverseServers(e etcd) []*clusterdns.Observation {
	switch {
	case e.Servers == nil || forwardsElsewhere(e):
		return nil
	case e.Route.Upstream != nil:
		return e.Route.Upstream.Ready()
	}
	return e.Route.Asked.Ready()
}

// forwardsElsewhere reports whether the members' names come from a server that is not known.
func forwardsElsewhere(e etcd) bool {
	f := e.Route.Asked.Corefile()
	return f != nil && e.Route.Addr.IsValid() && !f.ReverseRoute(e.Route.Addr).KnowsPods() && e.Route.Upstream == nil && e.Any(func(m *member) bool {
		return slices.ContainsFunc(m.Observations, func(o observation) bool { return slices.Contains(o.PTRs, e.Name(m)) })
	})
}
