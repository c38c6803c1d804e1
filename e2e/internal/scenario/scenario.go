// Package scenario holds the runs that the IPv4 and IPv6 clusters share.
package scenario

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// LateJoin has a new member's address come late. The member must join with podptr, and be refused without it.
func LateJoin(t *testing.T, cluster *lab.Cluster, options lab.EtcdOptions) {
	start := func(t *testing.T, stanza string) (rig.Late, *rig.Etcd) {
		late := rig.NewLate(t, cluster, &rig.Upstream{})
		options.Nameserver = rig.DNS(t, cluster, "dns", late.Corefile(stanza)).Addr
		return late, rig.StartEtcd(t, cluster, options)
	}
	t.Run("podptr", func(t *testing.T) {
		late, etcd := start(t, "podptr")
		late.MustJoin(etcd)
	})
	t.Run("stock", func(t *testing.T) {
		late, etcd := start(t, "")
		late.MustBeRefused(etcd)
	})
}

// StatefulSet bootstraps three members and restarts them in turn. Nobody may log a refusal, and
// a value written before the restart must be there after it.
func StatefulSet(t *testing.T, cluster *lab.Cluster, stanza string, options lab.EtcdOptions) {
	ctx := t.Context()
	options.Namespace, options.Nameserver = rig.Namespace(t), rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: stanza}).Addr
	set, err := cluster.CreateEtcdSet(ctx, options)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, set.Close()) })
	rig.Check(t, set.AwaitReady(ctx))

	client, err := set.Client(options.Nameserver)
	rig.Check(t, err)
	defer client.Close()
	rig.Check(t, lab.Await(ctx, "a write", time.Minute, func(ctx context.Context) error {
		_, err := client.Put(ctx, "key", "value")
		return err
	}))

	_, err = cluster.Kubectl(ctx, "rollout", "restart", "--namespace="+options.Namespace, "statefulset/etcd")
	rig.Check(t, err)
	rig.Check(t, set.AwaitReady(ctx))
	rig.Check(t, lab.Await(ctx, "a read", time.Minute, func(ctx context.Context) error {
		got, err := client.Get(ctx, "key")
		if err == nil && (len(got.Kvs) != 1 || string(got.Kvs[0].Value) != "value") {
			t.Errorf("after the restart etcd has %v, want key=value", got.Kvs)
		}
		return err
	}))

	log, err := set.Log()
	rig.Check(t, err)
	starts, refusals := strings.Count(log, `"starting an etcd server"`), lab.Refusals(log)
	t.Logf("%s: %d starts; %d refusals logged", t.Name(), starts, len(refusals))
	if want := 2 * len(set.Members()); starts != want {
		t.Errorf("members started %d times, want %d: once to bootstrap and once in the restart", starts, want)
	}
	if len(refusals) > 0 {
		t.Errorf("first refusal: %s", refusals[0])
	}
}
