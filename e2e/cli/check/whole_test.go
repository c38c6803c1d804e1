package check

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// In each of these, half of the fix or a likely-looking one would leave etcd broken. The first report must have all of it.
func TestAFixIsWhole(t *testing.T) {
	t.Parallel()
	dns := startDNS(t, "whole", only(withOptions()))
	for name, test := range map[string]func(*pair){
		"no-members":   podsWithoutNamesBehindAClusterIP,
		"unlabelled":   podsThatTheServiceDoesNotSelect,
		"ordered":      orderedStartThatNeedsQuorum,
		"stored-names": namesThatOnlyTheDataHas,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newPair(t, name, dns))
		})
	}
}

func podsWithoutNamesBehindAClusterIP(p *pair) {
	t := p.t
	p.pod.Spec.Subdomain, p.service.Spec.ClusterIP = "", ""
	p.start()
	r := p.mustFail("no such host", "error:not-a-member")

	p.editMember = func(pod *corev1.Pod) {
		rig.Check(t, yaml.UnmarshalStrict([]byte(r.take(t, remedy.NamePods, "HOSTNAME", pod.Name)), &pod.Spec))
	}
	rig.Check(t, yaml.UnmarshalStrict([]byte(r.take(t, remedy.MakeHeadless)), &p.service.Spec))
	user.Kubectl(t, "--namespace="+p.namespace, "delete", "service", p.service.Name)
	p.start()
	p.mustWork("")
}

func podsThatTheServiceDoesNotSelect(p *pair) {
	p.service.Spec.Selector["role"] = "peer"
	p.start()
	p.mustFail("no such host", "error:not-a-member").follow(p.t, remedy.LabelPods)
	p.mustWork("")
}

func orderedStartThatNeedsQuorum(p *pair) {
	t := p.t
	p.service.Spec.PublishNotReadyAddresses = false
	p.etcd().ReadinessProbe = httpProbe("/health", 2381)
	p.prepare()
	p.createStatefulSet(p.service.Name, appsv1.OrderedReadyPodManagement)
	r := p.mustFail("no such host", "error:no-address")

	r.follow(t, remedy.PublishNotReady)
	r.Says("podManagementPolicy: Parallel. That field cannot be changed")
	user.Kubectl(t, "--namespace="+p.namespace, "delete", "statefulset/etcd", "--cascade=foreground")
	p.createStatefulSet(p.service.Name, appsv1.ParallelPodManagement)
	p.mustWork("")
}

// A cluster that has formed goes on dialling the URLs in its data, whatever its flags say later.
func namesThatOnlyTheDataHas(p *pair) {
	short := ".etcd." + p.namespace + ".svc"
	p.keepData()
	p.replaceInFlags(short+".cluster.local", short)
	p.issue("*"+short, "*"+short+".cluster.local")
	p.start()
	p.mustWork("")

	p.replaceInFlags(short, short+".cluster.local")
	p.issue("*" + short + ".cluster.local")
	p.start()
	reissue(p, p.mustFail("certificate is valid for", "error:member-not-covered"))
	p.start()
	p.mustWork("")
}
