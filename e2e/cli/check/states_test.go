package check

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// useScript has a script file start etcd, after some lines of its own. check then knows none of the flags.
func (p *pair) useScript(before string) {
	p.replaceInFlags("$(POD)", "$POD")
	p.mount(map[string]string{"start.sh": before + "\nexec etcd " + strings.Join(p.etcd().Args, " ")})
	p.etcd().Command, p.etcd().Args = []string{"sh", "/files/start.sh"}, nil
}

func (p *pair) addClientService() {
	client := p.service.DeepCopy()
	client.Name, client.Spec.ClusterIP = "client", ""
	apply(p.t, "Service", client)
}

// Each of these is a healthy etcd that looks unusual. It gets no finding, whatever is named.
func TestEtcdThatWorks(t *testing.T) {
	t.Parallel()
	dns := startDNS(t, "works", only(withOptions()))
	for name, tt := range map[string]struct {
		change func(*pair)
		target string
		says   string
	}{
		// 3.4 logs a client's failure in the same words as a peer's.
		"client-noise": {target: "etcd", says: "etcd works", change: func(p *pair) {
			var err error
			p.etcd().Image, err = cluster.EtcdImage(p.t.Context(), lab.Etcd34)
			rig.Check(p.t, err)
			p.setFlags("--listen-client-urls=https://0.0.0.0:2379", "--advertise-client-urls=https://localhost:2379", "--cert-file=/tls/tls.crt", "--key-file=/tls/tls.key")
			p.pod.Spec.Containers = append(p.pod.Spec.Containers, corev1.Container{
				Name: "exporter", Image: p.etcd().Image, Env: []corev1.EnvVar{fieldVariable("IP", "status.podIP")},
				Command: []string{"sh", "-c", "while sleep 1; do busybox wget -qO- http://$IP:2379/metrics; done"},
			})
		}},
		"client-service": {target: "client", says: "Service etcd, which was checked in its place", change: (*pair).addClientService},
		// Without a probe a pod is ready as soon as it runs, so the Service need not publish others.
		"exact-names": {target: "etcd", says: "etcd works", change: func(p *pair) {
			p.issue("etcd-0.etcd.exact-names.svc.cluster.local", "etcd-1.etcd.exact-names.svc.cluster.local")
			p.service.Spec.PublishNotReadyAddresses = false
			p.addClientService()
		}},
		// The peers do not have a member's own aliases.
		"own-name-on-loopback": {target: "etcd", says: "etcd works", change: func(p *pair) {
			p.issue("*.etcd.own-name-on-loopback.svc.cluster.local", "*.etcd")
			p.replaceInFlags(".own-name-on-loopback.svc.cluster.local", "")
			p.editMember = func(pod *corev1.Pod) {
				pod.Spec.HostAliases = []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{pod.Name + ".etcd"}}}
			}
		}},
		"cluster-of-one": {target: "etcd", says: "etcd works", change: func(p *pair) {
			p.members, p.service.Spec.ClusterIP, p.pod.Spec.Subdomain = []string{"only"}, "", ""
			p.etcd().Env = append(p.etcd().Env, fieldVariable("IP", "status.podIP"))
			p.setFlags("--listen-peer-urls=http://$IP:2380", "--initial-advertise-peer-urls=http://$IP:2380", "--initial-cluster=only=http://$IP:2380")
			p.useScript("")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, name, dns)
			tt.change(p)
			p.start()
			p.mustWork("", tt.target).Says(tt.says)
			run(t, "", "-n", name).Want(0)
		})
	}
}

// As under kubeadm: on the host network, by address, and with certificates that the API does not have.
func TestControlPlane(t *testing.T) {
	t.Parallel()
	p := newPair(t, "control-plane", &nameserver{})
	p.issue(lab.NodeIPv4, lab.UpstreamIP)
	p.service.Spec.ClusterIP = ""
	p.pod.Spec.HostNetwork, p.pod.Spec.Subdomain, p.pod.Spec.DNSPolicy, p.pod.Spec.DNSConfig = true, "", "", nil
	p.members = []string{lab.NodeIPv4, lab.UpstreamIP}
	p.replaceInFlags("/tls/", "/tmp/")
	p.setFlags("--listen-peer-urls=https://$(POD):2380", "--initial-advertise-peer-urls=https://$(POD):2380", "--listen-metrics-urls=http://$(POD):2381",
		"--listen-client-urls=http://$(POD):2379", "--advertise-client-urls=http://$(POD):2379",
		fmt.Sprintf("--initial-cluster=%[1]s=https://%[1]s:2380,%[2]s=https://%[2]s:2380", lab.NodeIPv4, lab.UpstreamIP))
	p.etcd().Command = []string{"sh", "-c", "busybox cp /tls/* /tmp; exec etcd " + strings.Join(p.etcd().Args, " ")}
	p.etcd().Args = nil
	p.start()
	p.mustWork("").Says("The peer certificate is unknown")
	user.Podptr(t, "check", "--namespace="+p.namespace).Want(0, "Found no etcd that depends on DNS")
}

// In each of these etcd does not run, and the cause is in no certificate.
func TestEtcdThatDoesNotRun(t *testing.T) {
	t.Parallel()
	dns := startDNS(t, "down", only(withOptions()))
	t.Run("script-exits", func(t *testing.T) {
		t.Parallel()
		p := newPair(t, "script-exits", dns)
		p.useScript(`[ $POD = etcd-1 ] && { echo "Error: etcdserver: member not found"; exit 1; }`)
		p.start()
		p.mustBlame("member not found", "error:unexplained")
	})
	t.Run("lost-data", func(t *testing.T) {
		t.Parallel()
		p := newPair(t, "lost-data", dns)
		p.addThirdMember() // the leader knows how far the log has come
		p.pod.Spec.Volumes = append(p.pod.Spec.Volumes, corev1.Volume{Name: "state"})
		p.etcd().VolumeMounts = append(p.etcd().VolumeMounts, corev1.VolumeMount{Name: "state", MountPath: "/state"})
		// The container's data goes with it, and the pod's /state stays.
		p.useScript(`if [ $POD = etcd-1 ] && busybox mkdir /state/ran; then
			(until busybox wget -qO- localhost:2381/health; do sleep 1; done; busybox kill 1) &
		elif [ $POD = etcd-1 ]; then export ETCD_INITIAL_CLUSTER_STATE=existing; fi`)
		p.start()
		p.mustBlame("is out of range", "error:unexplained")
	})
	// Without podptr the member's first connections are refused too, but podptr would not bring it back.
	t.Run("removed", func(t *testing.T) {
		t.Parallel()
		p := newPair(t, "removed", startDNS(t, "removed", only(corefile(kubernetesPlugin))))
		p.addThirdMember()
		p.keepData()
		p.setFlags("--strict-reconfig-check=false")
		p.start()
		rig.Check(t, lab.Await(t.Context(), "a leader", timeout, p.hasLeader))
		user.Kubectl(t, "--namespace=removed", "exec", "etcd-1", "--", "sh", "-ec", `
			id=$(busybox wget -qO- --post-data {} http://127.0.0.1:2379/v3/maintenance/status | busybox sed 's/.*"member_id":"\([0-9]*\)".*/\1/')
			echo "{\"ID\": \"$id\"}" >/data/removal`)
		user.Kubectl(t, "--namespace=removed", "exec", "etcd-0", "--", "busybox", "wget", "-qO-", "--post-file=/data/removal", "http://127.0.0.1:2379/v3/cluster/member/remove")
		p.start()
		p.mustBlame("permanently removed", "error:unexplained "+noPodptr)

		// What does bring it back: it is added again, and starts without its data.
		rig.Check(t, lab.Await(t.Context(), "etcd-1 to be added", timeout, func(ctx context.Context) error {
			_, err := cluster.Kubectl(ctx, "--namespace=removed", "exec", "etcd-0", "--", "busybox", "wget", "-qO-",
				`--post-data={"peerURLs": ["https://etcd-1.etcd.removed.svc.cluster.local:2380"]}`, "http://127.0.0.1:2379/v3/cluster/member/add")
			return err
		}))
		p.editMember = func(pod *corev1.Pod) {
			if etcd := &pod.Spec.Containers[0]; pod.Name == "etcd-1" {
				etcd.Args = append(etcd.Args, "--data-dir=/data/empty", "--initial-cluster-state=existing")
			}
		}
		p.start()
		p.mustWork(noPodptr)
	})
	t.Run("script-waits", func(t *testing.T) {
		t.Parallel()
		p := newPair(t, "script-waits", dns)
		const elsewhere = ".etcd.script-waits.svc.other.test"
		p.etcd().ReadinessProbe = httpProbe("/health", 2381)
		p.etcd().Env = append(p.etcd().Env, corev1.EnvVar{Name: "ETCD_INITIAL_ADVERTISE_PEER_URLS", Value: "http://$(POD)" + elsewhere + ":2380"})
		p.useScript("echo waiting for DNS; until nslookup etcd-0" + elsewhere + " >/dev/null; do sleep 3; done")
		p.start()
		rig.Check(t, p.awaitLog("waiting for DNS"))
		check(t, p.namespace, "error:no-address")
	})
}

// mustBlame has check give the findings in want, quote the last words of etcd-1, and point at its log.
func (p *pair) mustBlame(words, want string) {
	p.t.Helper()
	rig.Check(p.t, p.awaitLog(words))
	_, err := cluster.AwaitPod(p.t.Context(), p.namespace, "etcd-1", func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff"
		})
	})
	rig.Check(p.t, err)
	r := check(p.t, p.namespace, want)
	r.Says(words)
	if command := "kubectl -n " + p.namespace + " logs etcd-1 -c etcd"; !strings.HasSuffix(r.Findings[0].Fix, command) {
		p.t.Errorf("the fix does not end in %q", command)
	}
}

// A tenant is admin of their own namespace, and may see nothing of cluster DNS.
func TestTenant(t *testing.T) {
	t.Parallel()
	p := newPair(t, "tenant", startDNS(t, "tenant", only(withOptions())))
	user.Kubectl(t, "--namespace=tenant", "create", "role", "tenant", "--verb=get,list,create", "--resource=pods,pods/log,pods/portforward,services,secrets,configmaps")
	user.Kubectl(t, "--namespace=tenant", "create", "rolebinding", "tenant", "--role=tenant", "--user=tenant")
	p.useShortWildcard()
	p.start()
	reissue(p, p.mustFail(refusal, "error:short-wildcard", "--as=tenant"))
	p.start()
	p.mustWork("", "--as=tenant").Says("DNS could not be checked")
}
