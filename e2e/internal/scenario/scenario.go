// Package scenario holds the runs that the IPv4 and IPv6 clusters share.
package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// Joins starts n new members, one after another, with podptr and then without. See [AllJoin] and [SomeExit].
func Joins(t *testing.T, cluster *lab.Cluster, options lab.EtcdOptions, n int) {
	t.Run("podptr", func(t *testing.T) {
		options.Nameserver = startDNS(t, cluster, "podptr")
		AllJoin(t, cluster, options, n)
	})
	t.Run("stock", func(t *testing.T) {
		options.Nameserver = startDNS(t, cluster, "")
		SomeExit(t, cluster, options, n)
	})
}

// AllJoin starts n new members in the test's namespace. Each must join on its first start, and
// nobody may log a refusal.
func AllJoin(t *testing.T, cluster *lab.Cluster, options lab.EtcdOptions, n int) {
	for _, result := range join(t, cluster, options, func(results []lab.JoinResult) bool { return len(results) == n }) {
		if err := result.Err(); err != nil {
			t.Error(err)
		}
	}
}

// SomeExit is the control for [AllJoin], which proves nothing unless etcd refuses a new member on stock.
// On a busy machine the kubelet can win the race, so if all n members join, up to ten more are started.
func SomeExit(t *testing.T, cluster *lab.Cluster, options lab.EtcdOptions, n int) {
	refused := func(r lab.JoinResult) bool {
		return !r.Joined && strings.Contains(strings.Join(r.Refusals, "\n"), "does not match any of DNSNames")
	}
	results := join(t, cluster, options, func(results []lab.JoinResult) bool {
		return len(results) >= n && slices.ContainsFunc(results, refused) || len(results) == n+10
	})
	if !slices.ContainsFunc(results, refused) {
		t.Error("no member exited over a refusal, so this run cannot tell podptr from stock")
	}
}

// join starts new members, one after another, until there are enough results.
func join(t *testing.T, cluster *lab.Cluster, options lab.EtcdOptions, enough func([]lab.JoinResult) bool) (results []lab.JoinResult) {
	options.Namespace = rig.Namespace(t)
	etcd := StartEtcd(t, cluster, options)
	var joined, refused int
	for !enough(results) {
		// In etcd 3.2 a failed join costs the quorum, so each needs a seed of its own.
		if len(results) > 0 && options.Version == lab.Etcd32 {
			options.Namespace = fmt.Sprint(rig.Namespace(t), "-", len(results))
			etcd = StartEtcd(t, cluster, options)
		}
		result, err := etcd.Join(t.Context())
		rig.Check(t, err)
		if result.Joined {
			joined++
		}
		refused += len(result.Refusals)
		results = append(results, result)
	}
	t.Logf("%s: %d of %d joined on their first start; %d refusals logged", t.Name(), joined, len(results), refused)
	return results
}

// StatefulSet bootstraps three members and restarts them in turn. Nobody may log a refusal, and
// a value written before the restart must be there after it.
func StatefulSet(t *testing.T, cluster *lab.Cluster, stanza string, options lab.EtcdOptions) {
	ctx := t.Context()
	options.Namespace, options.Nameserver = rig.Namespace(t), startDNS(t, cluster, stanza)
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

// startDNS gives the test a server of its own, so that no case sees another's cache.
func startDNS(t *testing.T, cluster *lab.Cluster, stanza string) string {
	return rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: stanza}).Addr
}

// StartEtcd starts a cluster of one member, which ends with the test.
func StartEtcd(t *testing.T, cluster *lab.Cluster, options lab.EtcdOptions) *lab.Etcd {
	etcd, err := cluster.StartEtcd(t.Context(), options)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, etcd.Close()) })
	return etcd
}
