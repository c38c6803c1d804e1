package diagnose

import (
	dnshealth "github.com/podptr/podptr/internal/cli/health"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// This file has the advice about cluster DNS that several findings give.

// inCorefile returns a fix that edits the Corefile of the server that the members ask, if such an edit would last.
func inCorefile(e etcd, fix ...step) steps {
	if e.Route.CanEditCorefile() {
		return fix
	}
	return steps{say(e.Route.Asked.Owner.Name + ` manages that Corefile, and would revert an edit. Change it in its settings, or have the pods ask a standalone podptr, as "Beside cluster DNS" in docs/install.md says.`)}
}

// where says, in words that begin with "in", where that Corefile is.
func where(e etcd) string { return e.Route.InCorefile(e.Route.Asked) }

// orSetOption is an alternative to the step before it: to give podptr an option.
func orSetOption(e etcd, words ...string) steps {
	fix := e.Route.SetOption(e.Service.Namespace, words...)
	if len(fix) > 1 {
		return append(steps{say("Or use podptr's option " + words[0] + ".")}, fix...)
	}
	return steps{fix[0].Or()}
}

// getPodptr says how the members' PTR queries come to reach a podptr.
func getPodptr(e etcd) steps {
	if e.Route.PodptrServer() != nil { // but not every replica has it, or not in the block that takes them
		return steps{look("Give podptr to every replica, in the server block that takes the pods' reverse zone. This shows what they have:", e.Route.PluginCommand("status"))}
	}
	return e.Route.Reach(e.Service.Namespace)
}

func podptrProblems(e etcd) []remedy.Problem {
	return dnshealth.OptionProblems(e.Route, e.Service.Namespace, e.Service.Name)
}

// forwardMatch is zero if the Corefile is unknown. A standalone may leave names to cluster DNS.
func forwardMatch(e etcd, s *evidence.Resolver, name string) corefile.Match {
	f := s.Corefile
	if f != nil && f.PassesOnTo() != nil && e.Route.ClusterDNS.Value().Is(f.PassesOnTo()...) {
		f = e.Route.ClusterDNS.Value().Corefile()
	}
	if f == nil {
		return corefile.Match{}
	}
	return f.ForwardMatch(name)
}

const waitOutCacheID remedy.ID = "wait-out-cache"

var waitOutCache = say("A reply from before DNS knew the pod stays cached, usually for 30 s: check again.").WithID(waitOutCacheID)

// discountCache marks a missing record that may be about to appear. It is only a risk if it is most likely a cached reply, and does etcd no harm.
func discountCache(e etcd, m *member, o lookup, f fault) fault {
	f.mayPass = isNew(e, m)
	if e.state == Works && mayBeCached(e, m, o) && f.fix[0].Is(waitOutCacheID) {
		f.proof = risk
	}
	return f
}

// missingRecordFix is for a query that, as far as can be told, reaches a plugin that should know the member.
func missingRecordFix(e etcd, m *member, o lookup, route corefile.Match, rcode int) steps {
	switch s := o.Servers[0]; {
	case s.Corefile != nil && s.Corefile.HidesServices():
		return inCorefile(e, say("Let the kubernetes plugin's namespaces, labels and namespace_labels admit this Service, "+where(e)+"."))
	case len(podptrProblems(e)) > 0:
		return podptrProblems(e)[0].Fix
	case s.Corefile != nil && len(s.Corefile.Unread) > 0:
		return steps{say("See whether a file that the Corefile imports, and that could not be read, takes the query.")}
	case len(route.Filters) > 0:
		return steps{say("See whether " + strings.Join(route.Filters, " or ") + " changes or refuses the query, " + where(e) + ".")}
	case s.Podptr && mayBeCached(e, m, o) && (rcode == dns.RcodeNameError || rcode == dns.RcodeSuccess):
		return steps{waitOutCache}
	case s.Podptr || rcode != dns.RcodeNameError:
		return steps{say("Read the log of " + s.Name + ", and see that it has loaded the present Corefile, and that its zones hold the pods' addresses.")}
	}
	return append(steps{waitOutCache.Note("podptr prevents such misses.")}, getPodptr(e)...)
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
	return f != nil && e.Route.Addr.IsValid() && !f.ReverseMatch(e.Route.Addr).KnowsPods() && e.Route.Upstream == nil && e.Any(func(m *member) bool {
		return slices.ContainsFunc(m.Lookups, func(o lookup) bool { return slices.Contains(o.PTRs, e.Name(m)) })
	})
}
