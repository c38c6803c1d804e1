package check

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// cachingKubernetes keeps a miss for as long as kubeadm's Corefile does.
const cachingKubernetes = "kubernetes cluster.local in-addr.arpa ip6.arpa {\nfallthrough in-addr.arpa ip6.arpa\nttl 30\n}\ncache 30"

// In each of these something is true of DNS or of a certificate that is not the cause, or that is no fault at all.
func TestTheCauseAndNotASymptom(t *testing.T) {
	t.Parallel()
	sound, stock := startDNS(t, "causes", only(withOptions())), startDNS(t, "causes-stock", only(corefile(kubernetesPlugin)))
	for name, tt := range map[string]struct {
		dns  *nameserver
		test func(*pair)
	}{
		"all-lost-data": {stock, allMembersLostTheirData},
		"not-added":     {stock, grownWithoutMemberAdd},
		"short-names":   {stock, shortNamesListedBesideShortWildcards},
		"clients-name":  {sound, serviceNameIsThatOfTheClients},
		"tls-later":     {sound, tlsTurnedOnLater},
		"rotated-ca":    {sound, oneMemberRestartedWithANewCA},
		"one-uncovered": {sound, oneMemberAsksClusterDNS},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tt.test(newPair(t, name, tt.dns))
		})
	}
}

func allMembersLostTheirData(p *pair) {
	p.addThirdMember()
	p.replaceInFlags("https:", "http:")
	p.setFlags("--initial-cluster-state=existing")
	p.service.Spec.PublishNotReadyAddresses = false
	p.start()
	for _, name := range p.members {
		p.awaitCrash(name)
	}
	check(p.t, p.namespace, "error:no-cluster").Says("cannot fetch cluster info", `"quorum": "lost"`)

	// The names now resolve, which changes nothing.
	p.service.Spec.PublishNotReadyAddresses = true
	apply(p.t, "Service", p.service)
	p.setFlags(check(p.t, p.namespace, "error:no-cluster").words(p.t, remedy.StartNewCluster)...)
	p.start()
	p.mustWork("")
}

func grownWithoutMemberAdd(p *pair) {
	p.serveClients()
	p.replaceInFlags("https:", "http:")
	p.etcd().ReadinessProbe = httpProbe("/health", 2381)
	p.editMember = func(pod *corev1.Pod) {
		flag := "--initial-cluster-state=existing"
		if pod.Name == "etcd-0" {
			flag = "--initial-cluster=etcd-0=http://etcd-0.etcd." + p.namespace + ".svc.cluster.local:2380"
		}
		pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, flag)
	}
	p.startOnly("etcd-0")
	rig.Check(p.t, p.awaitLog("published local member"))
	rig.Check(p.t, cluster.AwaitEndpoint(p.t.Context(), p.namespace, p.service.Name, "etcd-0"))
	p.startMember("etcd-1")
	rig.Check(p.t, p.awaitLog("member count is unequal"))
	p.awaitCrash("etcd-1")
	r := check(p.t, p.namespace, "error:member-list-differs")
	r.Says(`member count is unequal"`, `"quorum": "kept"`)

	p.etcdctl(r.take(p.t, remedy.AddMember))
	p.startMember("etcd-1")
	p.mustWork("")
}

// The Service publishes the members only after they have refused each other.
func shortNamesListedBesideShortWildcards(p *pair) {
	short := ".etcd." + p.namespace
	p.issue("*.etcd", "*"+short, "etcd-0"+short, "etcd-1"+short)
	p.replaceInFlags(short+".svc.cluster.local", short)
	p.pod.Spec.DNSConfig.Searches = append(p.pod.Spec.DNSConfig.Searches, "svc.cluster.local")
	// etcd-1 can dial etcd-0, which does not find it in DNS.
	p.service.Spec.Selector["published"] = "yes"
	p.editMember = func(pod *corev1.Pod) {
		if pod.Name == "etcd-0" {
			pod.Labels["published"] = "yes"
		}
		pod.Spec.HostAliases = []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{pod.Name + short}}}
	}
	p.start()
	rig.Check(p.t, p.awaitLog(refusal))
	user.Kubectl(p.t, "--namespace="+p.namespace, "label", "pod", "etcd-1", "published=yes")
	if r := p.mustWork(noPodptr); len(r.Refusals) == 0 {
		p.t.Error("the report has no refusal")
	}
}

func serviceNameIsThatOfTheClients(p *pair) {
	p.addClientService()
	p.pod.Spec.Subdomain = ""
	p.prepare()
	p.createStatefulSet("client", appsv1.ParallelPodManagement)
	r := p.mustFail("no such host", "error:not-a-member")

	var spec appsv1.StatefulSetSpec
	rig.Check(p.t, yaml.UnmarshalStrict([]byte(r.take(p.t, remedy.SetServiceName)), &spec))
	r.Says("--cascade=orphan")
	user.Kubectl(p.t, "--namespace="+p.namespace, "delete", "statefulset/etcd", "--cascade=orphan")
	p.createStatefulSet(spec.ServiceName, appsv1.ParallelPodManagement)
	user.Kubectl(p.t, "--namespace="+p.namespace, "delete", "pod", "etcd-0", "etcd-1")
	p.mustWork("")
}

func tlsTurnedOnLater(p *pair) {
	restartWith := func(old, scheme string) {
		for _, flag := range []string{"peer-urls=", "etcd-0=", "etcd-1=", "etcd-2="} {
			p.replaceInFlags(flag+old+":", flag+scheme+":")
		}
		p.start()
	}
	p.addThirdMember()
	p.keepData()
	p.serveClients()
	restartWith("https", "http")
	p.awaitLeader()
	restartWith("http", "https")
	r := p.mustFail("does not look like a TLS handshake", "error:scheme-mismatch")
	r.Says("needs quorum, so first go back to http in")

	restartWith("https", "http")
	p.awaitLeader()
	p.etcdctl(r.take(p.t, remedy.UpdateMembers, "MEMBER_ID", "ID"))
	restartWith("http", "https")
	p.mustWork("")
}

// The new CA has the name of the old one, as after a rotation by cert-manager.
func oneMemberRestartedWithANewCA(p *pair) {
	p.addThirdMember()
	p.keepData()
	p.start()
	p.awaitLeader()
	ca, err := pki.NewCA(cluster.CA.Subject.CommonName)
	rig.Check(p.t, err)
	p.tls, err = ca.SecretData("etcd", "*.etcd."+p.namespace+".svc.cluster.local")
	rig.Check(p.t, err)
	p.replaceSecret()
	p.startMember("etcd-2")
	rig.Check(p.t, p.awaitLog("bad certificate"))
	check(p.t, p.namespace, "error:untrusted").Says("Restart etcd-0, etcd-1, one at a time")

	p.startMember("etcd-0")
	p.startMember("etcd-1")
	p.mustWork("")
}

func oneMemberAsksClusterDNS(p *pair) {
	p.addThirdMember()
	p.keepData()
	p.editMember = func(pod *corev1.Pod) {
		if pod.Name == "etcd-2" {
			pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSClusterFirst, nil
		}
	}
	p.start()
	r := p.mustWork(noPodptr)
	r.Says("etcd-2 does not ask podptr", "Give etcd-2 the dnsPolicy and dnsConfig of etcd-0")
	if strings.Contains(r.Output, "assume") {
		p.t.Error("it advises assume")
	}

	p.editMember = nil
	p.startMember("etcd-2")
	p.mustWork("")
}

// The others have looked the last member up before it existed, so DNS denies it for a while after it has a leader.
func TestHealthyWhileAMissIsCached(t *testing.T) {
	t.Parallel()
	p := newPair(t, "cached-miss", startDNS(t, "cached-miss", only(corefile("podptr", cachingKubernetes))))
	p.addThirdMember()
	p.issue("etcd-0.etcd.cached-miss.svc.cluster.local", "etcd-1.etcd.cached-miss.svc.cluster.local", "etcd-2.etcd.cached-miss.svc.cluster.local")
	p.service.Spec.PublishNotReadyAddresses = false
	p.addClientService()
	p.startOnly("etcd-0", "etcd-1")
	rig.Check(t, p.awaitLog("lookup etcd-2"))
	p.startMember("etcd-2")
	p.awaitLeader()
	r := run(t, "", p.service.Name, "-n", p.namespace) // without waiting for the kubelet's report
	if r.Want(0); r.Codes() != "" {
		t.Errorf("got the findings %q, want none", r.Codes())
	}
}

// etcd lives on its open connections, and logs nothing.
func TestNameserverThatIsGone(t *testing.T) {
	t.Parallel()
	p := newPair(t, "gone", startDNS(t, "gone", only(withOptions())))
	p.start()
	p.mustWork("")
	services := cluster.Client.CoreV1().Services(metav1.NamespaceSystem)
	service, err := services.Get(t.Context(), p.dns.name, metav1.GetOptions{})
	rig.Check(t, err)
	rig.Check(t, services.Delete(t.Context(), service.Name, metav1.DeleteOptions{}))
	check(t, p.namespace, "error:dns-unreachable").Says("etcd-0: it has no DNS", "give it back", p.dns.addr)

	_, err = services.Create(t.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: service.Name}, Spec: service.Spec}, metav1.CreateOptions{})
	rig.Check(t, err)
	p.mustWork("")
}
