// Package scenario holds the runs that the IPv4 and IPv6 clusters share.
package scenario

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/lab"
)

// Joins starts n new members, one after another, with podptr and then without. With it, each must
// join on its first start and nobody may log a refusal. Without it, etcd must refuse some, or the
// first half proves nothing; not all, since on a busy machine the kubelet can win the race.
func Joins(t *testing.T, cluster *lab.Cluster, options lab.EtcdOptions, n int) {
	t.Run("podptr", func(t *testing.T) {
		for _, result := range join(t, cluster, "podptr", options, n) {
			if err := result.Err(); err != nil {
				t.Error(err)
			}
		}
	})
	t.Run("stock", func(t *testing.T) {
		refused := func(r lab.JoinResult) bool {
			return !r.Joined && strings.Contains(strings.Join(r.Refusals, "\n"), "does not match any of DNSNames")
		}
		if !slices.ContainsFunc(join(t, cluster, "", options, n), refused) {
			t.Error("no member exited over a refusal, so this run cannot tell podptr from stock")
		}
	})
}

func join(t *testing.T, cluster *lab.Cluster, stanza string, options lab.EtcdOptions, n int) []lab.JoinResult {
	options.Nameserver = startDNS(t, cluster, stanza)
	var (
		etcd            *lab.Etcd
		results         []lab.JoinResult
		joined, refused int
	)
	for i := range n {
		// In etcd 3.2 a failed join costs the quorum, so each needs a seed of its own.
		if etcd == nil || options.Version == lab.Etcd32 {
			options.Namespace = namespace(t) + "-" + string(rune('a'+i))
			etcd = startEtcd(t, cluster, options)
		}
		result, err := etcd.Join(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if result.Joined {
			joined++
		}
		refused += len(result.Refusals)
		results = append(results, result)
	}
	t.Logf("%s: %d of %d joined on their first start; %d refusals logged", t.Name(), joined, n, refused)
	return results
}

// StatefulSet bootstraps three members and restarts them in turn. Nobody may log a refusal, and
// a value written before the restart must be there after it.
func StatefulSet(t *testing.T, cluster *lab.Cluster, stanza string, options lab.EtcdOptions) {
	ctx := t.Context()
	options.Namespace, options.Nameserver = namespace(t), startDNS(t, cluster, stanza)
	set, err := cluster.CreateEtcdSet(ctx, options)
	must(t, err)
	t.Cleanup(func() { must(t, set.Close()) })
	must(t, set.AwaitReady(ctx))

	client, err := set.Client(options.Nameserver)
	must(t, err)
	defer client.Close()
	must(t, lab.Await(ctx, "a write", time.Minute, func(ctx context.Context) error {
		_, err := client.Put(ctx, "key", "value")
		return err
	}))

	_, err = cluster.Kubectl(ctx, "rollout", "restart", "--namespace="+options.Namespace, "statefulset/etcd")
	must(t, err)
	must(t, set.AwaitReady(ctx))
	must(t, lab.Await(ctx, "a read", time.Minute, func(ctx context.Context) error {
		got, err := client.Get(ctx, "key")
		if err == nil && (len(got.Kvs) != 1 || string(got.Kvs[0].Value) != "value") {
			t.Errorf("after the restart etcd has %v, want key=value", got.Kvs)
		}
		return err
	}))

	log, err := set.Log()
	must(t, err)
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
	dns, err := cluster.StartDNS(t.Context(), "dns_"+namespace(t), lab.Corefile{Podptr: stanza})
	must(t, err)
	t.Cleanup(dns.Kill)
	return dns.Addr
}

func startEtcd(t *testing.T, cluster *lab.Cluster, options lab.EtcdOptions) *lab.Etcd {
	etcd, err := cluster.StartEtcd(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, etcd.Close()) })
	return etcd
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

func namespace(t *testing.T) string {
	return notInLabel.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
