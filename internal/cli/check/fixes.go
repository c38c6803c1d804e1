package check

import (
	"strings"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// This file has the advice about cluster DNS that several findings give.

// inCorefile begins an instruction about the Corefile of the server that the members ask.
func (d *diagnosis) inCorefile() string {
	return "In" + strings.TrimPrefix(d.route.InCorefile(d.route.Asked), "in")
}

// orSetOption is an alternative to the step before it: to give podptr an option.
func (d *diagnosis) orSetOption(option string) []step {
	steps := d.route.SetOption(d.service.Namespace, option)
	steps[0] = steps[0].Or()
	return steps
}

// getPodptr says how the members' PTR queries come to reach a podptr.
func (d *diagnosis) getPodptr() []step {
	if d.route.Podptr() != nil { // but not every replica has it, or not in the block that takes them
		return []step{do("Give podptr to every replica, in the server block that takes the pods' reverse zone. This shows what they have:", d.route.DNS.Podptr("status"))}
	}
	steps, _ := d.route.Reach(d.service.Namespace)
	return steps
}

func (d *diagnosis) gaps() []clusterdns.Gap { return d.route.Gaps(d.service.Namespace, d.service.Name) }

// forwardRoute is zero if the Corefile is unknown.
func (s *server) forwardRoute(name string) corefile.Route {
	if s.corefile == nil {
		return corefile.Route{}
	}
	return s.corefile.ForwardRoute(name)
}

// missingRecordFix is for a query that, as far as can be told, reaches a plugin that should know the member.
func (d *diagnosis) missingRecordFix(s *server, route corefile.Route, rcode int) []step {
	switch {
	case s.corefile != nil && s.corefile.HidesServices():
		return []step{do(d.inCorefile() + ", let the kubernetes plugin's namespaces, labels and namespace_labels admit this Service.")}
	case len(d.gaps()) > 0:
		return []step{d.gaps()[0].Fix}
	case s.corefile != nil && len(s.corefile.Unread) > 0:
		return []step{do("See whether a file that the Corefile imports, and that could not be read, takes the query.")}
	case len(route.Filters) > 0:
		return []step{do(d.inCorefile() + ", see whether " + strings.Join(route.Filters, " or ") + " changes or refuses the query.")}
	case s.podptr || rcode != dns.RcodeNameError:
		return []step{do("Read the log of " + s.name + ", and see that it has loaded the present Corefile, and that its zones hold the pods' addresses.")}
	}
	return append([]step{do("A miss from before the pod's address was reported stays cached, usually for 30 s: check again. podptr prevents such misses.")}, d.getPodptr()...)
}
