// Package advice has what podptr tells people to do about cluster DNS.
package advice

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/version"
)

// This file has every fix that brings podptr in or changes its options. Each is one that the
// other commands accept, and that the cluster's manager does not revert.

// An Adviser judges one reading of cluster DNS.
type Adviser struct{ *clusterdns.DNS }

// For returns the Adviser for what d has read.
func For(d *clusterdns.Describer) Adviser { return Adviser{&d.DNS} }

// Do returns a Step of no kind.
func Do(text string, lines ...string) Step { return Step{Text: text, Lines: lines} }

func (s Step) String() string { return Text(s) }

// ExampleImage stands for the one that the user has built.
const ExampleImage = "REGISTRY/podptr:" + version.Tag

// HelmSteps is where the manual has them.
const HelmSteps = `"With Helm" in docs/install.md`

// InstallStandalone returns the command that runs podptr beside cluster DNS.
func (d Adviser) InstallStandalone() string {
	args := "install --standalone --image " + ExampleImage
	if d.Domain() == "" {
		args += " --cluster-domain " + clusterdns.DefaultDomain
	}
	return d.PluginCommand(args)
}

// WayIn says how a cluster without podptr gets it. If the configure command then works, configure is its beginning.
func (d Adviser) WayIn() (_ Step, configure string) {
	s, install := d.Cluster, "install --image "+ExampleImage
	reason := "Cluster DNS cannot be replaced here"
	switch m := s.Manager(); {
	case s != nil && s.DeploymentErr != nil || apierrors.IsForbidden(d.ClusterErr):
		return Do("Have somebody who may read cluster DNS run this, which says how to install podptr there:", d.PluginCommand("status")), ""
	case s == nil || s.Deployment == nil || !copyable(s):
	case m.Kind == clusterdns.Helm:
		return Do("Put podptr's image and stanza into the values of " + m.Name + ", as " + HelmSteps + " says."), ""
	case s.Autoscaler != "":
		reason = "The autoscaler " + s.Autoscaler + " scales cluster DNS"
	case m.Kind == clusterdns.GitOps:
		return Do("Commit the manifests that this prints to the repository of "+m.Name+`, as "GitOps" in docs/install.md says:`, d.Command(s, install+" --dry-run")), ""
	case m.Kind == clusterdns.Unmanaged:
		return Do("Install podptr, from an image that you have built:", d.Command(s, install)), "configure" + flags(s)
	default:
		reason = "Cluster DNS is managed by " + m.Name
	}
	return Do(reason+". Run podptr beside it, from an image that you have built, and then take the step that this prints:", d.InstallStandalone()),
		"configure -n " + clusterdns.StandaloneName
}

// copyable reports whether install could add podptr to a copy of the server's Corefile.
func copyable(s *clusterdns.Server) bool {
	o := s.Representative()
	if o == nil || o.Corefile == nil {
		return false
	}
	_, _, err := o.Corefile.WithPodptr(clusterdns.OwnAddresses(o.Pod), nil)
	return err == nil || o.Corefile.HasPodptr() // which is a mistake that status names
}

// Command returns a kubectl podptr command for s.
func (d Adviser) Command(s *clusterdns.Server, args string) string {
	return d.PluginCommand(args + flags(s))
}

// flags select s, where the search would not.
func flags(s *clusterdns.Server) string {
	switch svc := s.Service; {
	case svc.Namespace == clusterdns.StandaloneName && clusterdns.IsStandalone(svc):
		return " -n " + clusterdns.StandaloneName
	case svc.Namespace == metav1.NamespaceSystem && svc.Name == "kube-dns":
		return ""
	}
	return " --service " + s.String()
}

// Reach says how queries on a route without podptr come to reach one. namespace is the pod's.
func (r Route) Reach(namespace string) (_ []Step, configure string) {
	if r.Standalone == nil {
		step, configure := r.WayIn()
		return []Step{step}, configure
	}
	if r.Standalone.Installed() {
		configure = "configure" + flags(r.Standalone)
	}
	return r.Connect(namespace, r.Addr), configure
}

// SetOption says how to give the podptr on the route an option, and first how to get one if there is none.
func (r Route) SetOption(namespace, option string) []Step {
	if s := r.PodptrServer(); s != nil {
		return []Step{r.Change(s, "--set", option)}
	}
	add := Do("Add this line to podptr's stanza in the Corefile:", option)
	if r.Kind == Unknown {
		return []Step{add}
	}
	steps, configure := r.Reach(namespace)
	if configure != "" {
		add = Do("Give podptr this option:", r.PluginCommand(configure+" --set "+cmdutil.ShellWord(option)))
	}
	return append(steps, add)
}

// Change says how to change an option of the podptr in s. flag is configure's --set or --unset.
func (d Adviser) Change(s *clusterdns.Server, flag, option string) Step {
	instruction := map[string]string{"--set": "Give podptr this option", "--unset": "Take this option away from podptr"}[flag]
	if s.Installed() && s.Manager().Kind == clusterdns.Unmanaged {
		return Do(instruction+":", d.Command(s, "configure "+flag+" "+cmdutil.ShellWord(option)))
	}
	return Do(instruction+", "+d.InCorefile(s)+":", option)
}

// InCorefile says where an edit to the server's Corefile lasts, in words that begin with "in".
func (d Adviser) InCorefile(s *clusterdns.Server) string {
	o, m := s.Representative(), s.Manager()
	switch {
	case m.Kind == clusterdns.GitOps:
		return "in the Corefile in the repository of " + m.Name
	case m.Kind == clusterdns.Helm:
		return "in the servers among the values of " + m.Name
	case m.Kind == clusterdns.EKSAddOn:
		return "in the corefile setting of the EKS add-on, which is the whole file"
	case o == nil:
		return "in the Corefile"
	case clusterdns.IsStandalone(s.Service) && !s.Installed():
		return "in the Corefile of the kustomization that Service " + s.String() + " comes from, and apply that again"
	case s.Installed() && !clusterdns.IsStandalone(s.Service) && s.Deployment != nil:
		return "in the Corefile of Deployment " + s.Deployment.Annotations[clusterdns.AnnotationOriginal] + ", and then run " + d.Command(s, "install")
	}
	return "in the Corefile (" + d.Kubectl("-n "+o.Pod.Namespace+" edit configmap "+o.Config.ConfigMap) + ")"
}

// A Problem is a reason why a podptr that gets a member's queries cannot help it.
type Problem struct {
	Cause string
	Fix   Step
}

// Problems returns the reasons why the podptr on the route does not name a member of a Service at the route's address, or not in time.
func (r Route) Problems(namespace, service string) (gaps []Problem) {
	o, known := r.Options()
	if !known {
		return nil
	}
	s := r.PodptrServer()
	add := func(flag, option, format string, args ...any) {
		gaps = append(gaps, Problem{fmt.Sprintf(format, args...), r.Change(s, flag, option)})
	}
	switch {
	case o.Admits(namespace, service):
	case o.Exclude.Has(namespace, ""):
		add("--unset", "exclude "+namespace, `podptr's option "exclude" leaves out namespace %s`, namespace)
	case o.Exclude.Has(namespace, service):
		add("--unset", "exclude "+namespace+"/"+service, `podptr's option "exclude" leaves out Service %s/%s`, namespace, service)
	default:
		add("--set", "namespaces "+namespace, `podptr's option "namespaces" leaves out namespace %s`, namespace)
	}
	zones := []string{"podptr"}
	for _, prefix := range o.Ranges {
		zones = append(zones, prefix.String())
	}
	if r.Addr.IsValid() && !o.Ranges.Serves(r.Addr) {
		zones = append(zones, clusterdns.RangeOf(r.Addr).String())
		add("--set", strings.Join(zones, " "), "podptr's ZONES leave out %s", r.Addr)
	}
	if err := s.Corefile().CheckDomain(); err != nil {
		add("--set", strings.Join(append(zones, r.Domain()), " "), "%v", err)
	}
	if o.Wait == 0 {
		add("--unset", "wait", `podptr's option "wait 0" holds no query`)
	}
	return append(gaps, r.ForwarderProblems()...)
}

// ForwarderProblems returns the one gap, if there is that, which keeps podptr from helping any member on a forwarded route.
func (r Route) ForwarderProblems() []Problem {
	o, known := r.Options()
	if !known || r.Kind != Forwarded || slices.Contains(o.Forwarders, r.Asked.Service.Namespace) {
		return nil
	}
	namespace := r.Asked.Service.Namespace
	return []Problem{{
		`podptr's option "forwarders" lacks ` + namespace + ", so it holds no query that the pods there forward",
		r.Change(r.Upstream, "--set", "forwarders "+strings.Join(o.Forwarders, " ")+" "+namespace),
	}}
}
