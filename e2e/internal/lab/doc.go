// Package lab runs a real Kubernetes for tests and benchmarks, inside private user, network,
// mount and pid namespaces. No packet leaves them, and every process, mount and file of the
// cluster ends with the program, however that ends.
//
// A test package has a cluster of its own:
//
//	var cluster *lab.Cluster
//
//	func TestMain(m *testing.M) {
//		lab.Isolate(lab.Needs{})
//		cluster = lab.Must(lab.Start(context.Background(), lab.Options{Node: true}))
//		m.Run()
//	}
//
//	func TestJoin(t *testing.T) {
//		late := rig.NewLate(t, cluster, &rig.Upstream{})
//		dns := rig.DNS(t, cluster, "dns", late.Corefile("podptr"))
//		late.MustJoin(rig.StartEtcd(t, cluster, lab.EtcdOptions{Nameserver: dns.Addr}))
//	}
//
// Package rig has such helpers for tests, and package user runs the commands.
// A main program does the same from main.
//
// Inside, PATH begins with the commands built from this checkout and the installed tools (kubectl,
// kubeadm, ctr, nft, dig, dnsperf), KUBECONFIG names the administrator's file, and the temporary
// directory is private. The program is on the first node's network, so it reaches pods by address
// and, with kube-proxy, Services too; [Node.Run] runs a program on another node. There is no way
// out: whatever needs a download belongs in [Needs.Prepare].
//
// Tools are kept in podptr-e2e under the user's cache directory. Logs go to bin/e2e/logs in the
// checkout; see [LogDir].
package lab
