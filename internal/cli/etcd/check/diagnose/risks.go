package diagnose

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/membership"
)

// This file has the rules about what makes etcd's check of an address fail although names and certificates are right.

func oldRelease(e etcd, m *member) []fault {
	old := e.WithoutPTRs()
	if old == nil || m.Dialling != nil && !wouldBeRefused(m) {
		return nil
	}
	f := fault{code: codeEtcdTooOld, evidence: lines{fmt.Sprintf("%s runs etcd %s", old.Pod.Name, old.Release)},
		proof: certainIf(len(e.refused)+len(refusalsThatAre(e.Facts, evidence.Unconfirmed)) > 0),
		fix:   steps{say("Upgrade etcd to 3.2.5 or later, or put each member's own name in the certificate.")}}
	if m.Dialling != nil {
		f.proof, f.evidence = proofFor(e, m), append(f.evidence, m.Dialling.String())
	}
	return []fault{f}
}

func lateAddress(e etcd, m *member) []fault {
	why := whyAddressComesLate(m)
	if why == "" || !needsPTR(e, m) || coversLateAddresses(e) {
		return nil
	}
	return []fault{{code: codeLateAddress, evidence: lines{m.Pod.Name + " has no init container, and " + why}, fix: lateAddressFix(e)}}
}

// whyAddressComesLate returns what the kubelet waits for between starting etcd and reporting the
// pod's address, or "". It starts containers in their order, and reports early after an init container.
func whyAddressComesLate(m *member) string {
	containers, own := m.Pod.Spec.Containers, m.Etcd.Container
	after := containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == own.Name })+1:]
	switch {
	case len(m.Pod.Spec.InitContainers) > 0 || m.Pod.Spec.HostNetwork:
		return ""
	case own.Lifecycle != nil && own.Lifecycle.PostStart != nil:
		return "container " + own.Name + " has a postStart hook"
	case len(after) > 0:
		return "container " + after[0].Name + " is pulled and started after etcd"
	}
	return ""
}

// coversLateAddresses reports whether podptr names a member however late its address is: by assume, or by the network's announcement.
func coversLateAddresses(e etcd) bool {
	isEtcdService := membership.ServiceHasEtcdPort(e.Service) || e.Any(func(m *member) bool { return membership.PodHasEtcdPort(m.Pod) })
	tooOld := func(o *clusterdns.Observation) bool {
		_, counts := o.Metrics.Waits["announced"]
		return len(o.Metrics.Waits) > 0 && !counts
	}
	return options(e).Assume.Has(e.Service.Namespace, e.Service.Name) || e.AnnouncedBy != "" && isEtcdService && !slices.ContainsFunc(reverseServers(e), tooOld)
}

func lateAddressFix(e etcd) steps {
	const cost = "answers for members whose address is late, at the cost of some of etcd's check; see docs/security.md."
	assume := e.Route.SetOption(e.Service.Namespace, "assume", e.Service.Namespace+"/"+e.Service.Name)
	m := e.Find(func(m *member) bool { return len(m.Pod.Spec.InitContainers) == 0 })
	if m == nil {
		return append(steps{say("podptr's option assume " + cost)}, assume...)
	}
	return append(steps{initContainer(m.Etcd.Container), say("Or use podptr's option assume, which " + cost)}, assume...)
}

// initContainer gives one only if the pod is seen to start etcd by name, since an image may have no other program.
// It has etcd's security context and resources, which the namespace's policies are known to admit.
func initContainer(c *corev1.Container) step {
	if len(c.Command) == 0 || path.Base(c.Command[0]) != "etcd" {
		return say(`Give the pods an init container, any that exits at once, so that the address is reported before etcd starts. See "late-address" in docs/troubleshooting.md.`)
	}
	text, _ := yaml.Marshal(map[string][]corev1.Container{"initContainers": {{ // it has nothing that could fail
		Name: "report-address", Image: c.Image, Command: []string{c.Command[0], "--version"}, SecurityContext: c.SecurityContext, Resources: c.Resources,
	}}})
	return remedy.AddInitContainer.Step().With(strings.TrimSuffix(strings.Replace(string(text), "  resources: {}\n", "", 1), "\n"))
}
