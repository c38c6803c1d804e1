package check

import (
	"fmt"
	"strings"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/version"
)

// This file has the advice about cluster DNS that several findings give.

const installCommand = "kubectl podptr install --image REGISTRY/podptr:" + version.Tag

func (s *server) inCorefile() string {
	if s.configMap == "" {
		return "In the Corefile"
	}
	return fmt.Sprintf("In the Corefile (kubectl -n %s edit configmap %s)", s.namespace, s.configMap)
}

// setOption says how to give podptr in s an option. The instruction begins with lead, such as "Or ".
func (s *server) setOption(lead, option string) step {
	configure := "kubectl podptr configure --set '" + option + "'"
	switch {
	case s.podptr == podptrAbsent:
		return do(lead+"install podptr, and give it this option:", installCommand, configure)
	case s.installed:
		return do(lead+"give podptr this option:", configure)
	}
	// configure changes only what install made.
	return do(lead+"add this line to the podptr block of the Corefile"+strings.TrimPrefix(s.inCorefile(), "In the Corefile")+":", option)
}

// setOption is for the server that answers the members' PTR queries.
func (d *diagnosis) setOption(lead, option string) step {
	if servers := d.reverseServers(); len(servers) > 0 {
		return servers[0].setOption(lead, option)
	}
	return new(server).setOption(lead, option)
}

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
		return []step{do(s.inCorefile() + ", let the kubernetes plugin's namespaces, labels and namespace_labels admit this Service.")}
	case !s.options().Admits(d.service.Namespace, d.service.Name):
		return []step{do(s.inCorefile() + ", let podptr's namespaces and exclude admit this Service.")}
	case s.corefile != nil && len(s.corefile.Unread) > 0:
		return []step{do("See whether a file that the Corefile imports, and that could not be read, takes the query.")}
	case len(route.Filters) > 0:
		return []step{do(s.inCorefile() + ", see whether " + strings.Join(route.Filters, " or ") + " changes or refuses the query.")}
	case s.podptr == podptrPresent || rcode != dns.RcodeNameError:
		return []step{do("Read the log of " + s.name + ", and see that it has loaded the present Corefile, and that its zones hold the pods' addresses.")}
	}
	return []step{do("A miss from before the pod's address was reported stays cached, usually for 30 s: check again. podptr prevents such misses:", installCommand)}
}
