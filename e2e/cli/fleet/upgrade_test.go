package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/version"
)

// These tests run side by side, after TestAFleet. The commands look at a whole cluster, so they are not run here.

func TestAnEarlierReleaseIsUpgradedAndSwitched(t *testing.T) {
	t.Parallel()
	const address = "10.96.0.53"
	release := standalone{"platform", "dns-podptr"}
	user.Run(t, "helm install dns "+testdata+"chart-1873b8d -n platform --create-namespace --wait --set image.tag=earlier"+
		" --set clusterDNS="+lab.KubeDNSIP+" --set service.clusterIP="+address+" --set 'options={alias svc db/etcd}'")
	awaitAnswer(t, address)
	seed := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "db"}).Address(lab.EtcdSeed)
	hasAlias := func(server string) error { // only podptr gives it, and only with the release's option
		names, err := probe.Client{Server: server}.Ask(probe.PTR(seed))
		if err == nil && !strings.Contains(names+" ", "seed.etcd.db.svc. ") {
			return fmt.Errorf("%s gives the names %q", server, names)
		}
		return err
	}
	user.Run(t, `kubectl -n kube-system patch configmap coredns-custom -p '{"data":{"podptr.server":"10.244.0.0/16:53 {\n    forward . `+address+`\n}\n"}}'`)
	user.RefreshVolumes(t)
	await(t, "the forwarded zone", func() error { return hasAlias(lab.KubeDNSIP) })

	// The manual's commands, for this release.
	switches := user.Manual(t, "helm.md", "Switch between the kinds")
	adapt := strings.NewReplacer("upgrade podptr", "upgrade dns", "-n podptr", "-n platform", " --wait", "").Replace
	toForwarding, toDirect := adapt(switches[0]), adapt(switches[1])

	lossless := func(name, dnsPolicy string, do func(t *testing.T)) {
		step(t, name, func(t *testing.T) {
			lab.WithLookupsAt(t, address, func() {
				do(t)
				release.awaitPods(t, dnsPolicy)
			})
			wantClusterDNSAnswers(t, address)
			rig.Check(t, hasAlias(address))
		})
	}
	lossless("the upgrade", "Default", func(t *testing.T) {
		user.Run(t, "helm upgrade dns deploy/chart -n platform --reuse-values --set image.tag="+version.Tag)
	})
	step(t, "the zone is still forwarded", func(t *testing.T) {
		rig.Check(t, hasAlias(lab.KubeDNSIP))
		user.Fail(t, toDirect, "podptr.server in ConfigMap kube-system/coredns-custom forwards a zone")
		user.Fail(t, "helm upgrade dns deploy/chart -n platform --set replicaCount=2", "forwards a zone") // it forgets the values
		user.Run(t, user.Manual(t, "install.md", "Emergency rollback for the standalone")[0])
		user.RefreshVolumes(t)
		await(t, "the zone to be taken back", func() error {
			return probe.Client{Server: lab.KubeDNSIP}.Expect(probe.PTR(seed), "seed.etcd.db.svc.cluster.local.")
		})
	})
	lossless("to direct-only", "ClusterFirst", func(t *testing.T) { release.switchSlowly(t, toDirect) })
	step(t, "the next upgrade removes what the old pods needed", func(t *testing.T) {
		user.Run(t, toDirect)
		user.Fail(t, "kubectl -n platform get configmap "+release.name, "not found")
		if rules := user.Kubectl(t, "get", "clusterrole", "podptr.platform.dns", "--output=jsonpath={.rules[*].resources}"); rules != `["pods","services"]` {
			t.Errorf("the ClusterRole has %s", rules)
		}
	})
	lossless("to forwarding-capable", "Default", func(t *testing.T) { user.Run(t, toForwarding) })
}

func TestTheManifestsAreSwitched(t *testing.T) {
	t.Parallel()
	user.Run(t, "kubectl apply -k deploy/standalone")
	podptr.awaitPods(t, "Default")
	address := podptr.address(t)
	awaitAnswer(t, address)
	steps := user.Manual(t, "install.md", "Move from deploy/standalone to deploy/direct")
	lab.WithLookupsAt(t, address, func() {
		podptr.switchSlowly(t, steps[0])
		user.Run(t, steps[1])
		podptr.awaitPods(t, "ClusterFirst")
	})
	wantClusterDNSAnswers(t, address)
}

// switchSlowly runs the commands that make a standalone direct-only, and stalls the rollout until each old pod has
// reloaded its ConfigMap as those commands left it. The old pods must still answer, and keep their rights.
func (s standalone) switchSlowly(t *testing.T, commands string) {
	t.Helper()
	config := s.kubectl(t, "get", "deployment", s.name, "--output=jsonpath={..configMap.name}")
	s.kubectl(t, "rollout", "pause", "deployment", s.name)
	user.Run(t, commands)

	s.kubectl(t, "patch", "configmap", config, `--patch={"data": {"refreshed": ""}}`)
	for pod := range strings.FieldsSeq(s.kubectl(t, "get", "pods", "--output=name")) {
		await(t, "the kubelet to refresh the volume of "+pod, func() error {
			user.RefreshVolumes(t)
			_, err := cluster.Kubectl(t.Context(), "--namespace="+s.namespace, "exec", pod, "--", "sh", "-c", "test -e /etc/coredns/refreshed && kill -USR1 1")
			return err
		})
		await(t, pod+" to reload", func() error {
			if log := s.kubectl(t, "logs", pod); !strings.Contains(log, probe.ReloadComplete) {
				return fmt.Errorf("it has logged: %s", log)
			}
			return nil
		})
		addr := s.kubectl(t, "get", pod, "--output=jsonpath={.status.podIP}")
		await(t, pod+" to list Services again", func() error {
			answer, err := probe.Client{Server: addr}.Ask(probe.A(apiName))
			if answer == "NXDOMAIN" {
				t.Fatalf("%s denies %s", pod, apiName)
			} else if err == nil && answer != lab.KubernetesIP {
				return fmt.Errorf("it answers %s", answer)
			}
			return err
		})
	}
	s.kubectl(t, "auth", "can-i", "watch", "endpointslices.discovery.k8s.io", "--all-namespaces", "--as=system:serviceaccount:"+s.namespace+":"+s.name)
	s.kubectl(t, "rollout", "resume", "deployment", s.name)
}
