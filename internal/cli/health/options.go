package health

import (
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/stanza"
)

// OptionProblems returns the reasons why the podptr on the route does not name a member of a Service at the
// route's address, or not in time. They share one fix.
func OptionProblems(r remedy.RouteAdvisor, namespace, service string) (problems []remedy.Problem) {
	o, known := r.Options()
	if !known {
		return nil
	}
	s := r.PodptrServer()
	f, edits := s.Corefile().File, corefile.Edits{}
	add := func(list *[]corefile.Option, option corefile.Option, format string, args ...any) {
		*list, problems = append(*list, option), append(problems, remedy.Warning(format, args...))
	}
	if items := o.Exclude.Matching(namespace, service); len(items) > 0 {
		add(&edits.Unset, corefile.NewOption(append([]string{"exclude"}, items...)...), `podptr's option "exclude" leaves out Service %s/%s`, namespace, service)
	}
	if o.Exclude = (stanza.Scope{}); !o.Admits(namespace, service) {
		add(&edits.Set, corefile.NewOption("namespaces", namespace), `podptr's option "namespaces" leaves out namespace %s`, namespace)
	}
	if err := f.CheckDomain(); err != nil && o.Domain != f.Domain() { // Change fixes that by itself
		problems = append(problems, remedy.Warning("%v", err))
	}
	if r.Addr.IsValid() && !o.Ranges.Serves(r.Addr) {
		add(&edits.Set, f.WithZones(clusterdns.RangeOf(r.Addr).String()), "podptr's ZONES leave out %s", r.Addr)
	}
	if o.Wait == 0 {
		add(&edits.Unset, corefile.NewOption("wait"), `podptr's option "wait 0" holds no query`)
	}
	if r.Kind == clusterdns.RouteForwarded && !f.ListsForwarder(r.Asked.Service.Namespace) {
		add(&edits.Set, f.WithForwarder(r.Asked.Service.Namespace), "%s", notListed(r.Asked))
	}
	for i := range problems {
		problems[i].Fix = r.Change(s, edits)
	}
	return problems
}
