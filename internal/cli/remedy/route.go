package remedy

import (
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
)

// A RouteAdvisor advises on the route that one pod's queries take.
type RouteAdvisor struct {
	Advisor
	clusterdns.Route
}

// RouteOf follows a client's query.
func (a Advisor) RouteOf(client clusterdns.Client) RouteAdvisor {
	return RouteAdvisor{a, a.Follow(client)}
}

// UnknownRoute is that of a pod whose DNS was not read.
func UnknownRoute(c kube.CommandLine) RouteAdvisor {
	return For(&clusterdns.Snapshot{CommandLine: c}).RouteOf(clusterdns.Client{})
}

// String says where podptr is on the route, as a sentence.
func (r RouteAdvisor) String() string {
	switch r.Kind {
	case clusterdns.RouteReplaced, clusterdns.RouteBuiltIn:
		return "Cluster DNS has podptr."
	case clusterdns.RouteForwarded:
		return "The pods' reverse zone is forwarded to podptr, at Service " + r.Upstream.String() + "."
	case clusterdns.RouteDirect:
		return "The pods ask podptr directly, at Service " + r.Asked.String() + "."
	case clusterdns.RouteUnknown:
		return "Whether the pods' queries reach podptr could not be read."
	}
	if r.Standalone.Present() {
		return "podptr runs at Service " + r.Standalone.Value().String() + ", but the pods' reverse queries do not reach it."
	}
	return "Cluster DNS does not have podptr."
}

// Reach says how the queries of a namespace's pods, on a route without podptr, come to reach one.
func (r RouteAdvisor) Reach(namespace string) []Step {
	switch {
	case r.Standalone.Present():
		return []Step{r.NameInDNSConfig(namespace)}
	case r.ClusterDNS.Unknown():
		return []Step{r.askStatus()}
	case r.Asked != r.ClusterDNS.Value():
		return append([]Step{Say("The pods ask a server of their own choice, which a podptr in cluster DNS would not change.")}, r.beside()...)
	}
	return r.HowToInstall()
}

// SetOption says how to give the podptr on the route an option, and first how to get one if there is none.
func (r RouteAdvisor) SetOption(namespace string, words ...string) []Step {
	edits := corefile.Edits{Set: []corefile.Option{corefile.NewOption(words...)}}
	if s := r.PodptrServer(); s != nil {
		return r.Change(s, edits)
	}
	if r.Kind == clusterdns.RouteUnknown {
		return []Step{Say(fmt.Sprintf("Have whoever runs podptr give it the option %q.", edits.Set[0]))}
	}
	steps := r.Reach(namespace)
	switch {
	case r.Standalone.Present():
		return append(r.Change(r.Standalone.Value(), edits), steps...)
	case steps[len(steps)-1].Is(InstallStandalone.ID):
		return append(steps, configureStep(r.PluginCommand("configure -n "+clusterdns.StandaloneName+configureFlags(edits))))
	case steps[len(steps)-1].Is(Install.ID):
		return append(steps, configureStep(r.Command(r.ClusterDNS.Value(), "configure"+configureFlags(edits))))
	}
	return append(steps, Say(fmt.Sprintf("Then give podptr the option %q.", edits.Set[0])))
}

// CanEditCorefile reports whether a change to the Corefile of the server that the pod asks would last.
func (r RouteAdvisor) CanEditCorefile() bool {
	return r.Asked == nil || r.Asked.Owner.Kind != clusterdns.Platform
}

// Announcements says, as a sentence, whether the pod network announces addresses. network is its name if it does.
func Announcements(network string) string {
	if network == "" {
		return "The pod network does not announce addresses, so podptr waits for the kubelet to report them."
	}
	return "The pod network (" + network + ") announces addresses, so podptr need not wait for the kubelet."
}
