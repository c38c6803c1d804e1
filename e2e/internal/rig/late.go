package rig

import (
	"context"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// Late makes a new member lose the race against its own address, on a machine of any speed.
//
// The DNS servers under test must reach the API server through API, which withholds the address, and must forward
// to Upstream, which shows when a query about the address is being held.
type Late struct {
	API      *APIProxy
	Upstream *Upstream

	upstreamAddr string
}

// NewLate starts a proxy and upstream for DNS servers that the test runs with [Late.Corefile].
func NewLate(tb testing.TB, cluster *lab.Cluster, upstream *Upstream) Late {
	tb.Helper()
	return Late{API: NewAPIProxy(tb, cluster, nil), Upstream: upstream, upstreamAddr: upstream.Start(tb)}
}

// StartLateCluster starts a cluster with a [Late] that applies to every DNS server that runs in a pod.
// It is for the TestMain of a package whose tests run one after another.
func StartLateCluster(ctx context.Context, options lab.Options) (*lab.Cluster, Late, error) {
	late := Late{Upstream: &Upstream{}, upstreamAddr: lab.UpstreamIP}
	options.Upstream = late.Upstream
	cluster, err := lab.Start(ctx, options)
	if err != nil {
		return nil, Late{}, err
	}
	if late.API, err = startAPIProxy(cluster, nil); err != nil {
		return nil, Late{}, err
	}
	return cluster, late, late.API.divertPods(ctx)
}

// Corefile returns kubeadm's with podptr's stanza, which may be empty.
func (l Late) Corefile(stanza string) lab.Corefile {
	return lab.Corefile{Podptr: stanza, Kubeconfig: l.API.Kubeconfig, Upstream: l.upstreamAddr}
}

// MustBeRefused adds a member whose address DNS does not learn until the member has exited. See [Etcd.MustBeRefused].
func (l Late) MustBeRefused(e *Etcd) {
	e.tb.Helper()
	defer l.API.Withhold(e.tb, AddressOf(e.Namespace, e.NextMember())).Release()
	e.MustBeRefused()
}

// MustJoin adds a member whose address DNS learns only while it holds the seed's query about it. See [Etcd.MustJoin].
func (l Late) MustJoin(e *Etcd) {
	e.tb.Helper()
	join := l.Begin(e)
	join.AwaitLookup(l.Upstream)
	join.Release()
	join.MustSucceed()
}

// MustJoinUnreported adds a member whose address DNS does not learn until the member has joined.
func (l Late) MustJoinUnreported(e *Etcd) {
	e.tb.Helper()
	join := l.Begin(e)
	defer join.Release()
	join.MustSucceed()
}

// A LateJoin is that of a member whose etcd is starting, and whose address is waiting in the proxy.
type LateJoin struct {
	*Joining
	*Withheld
	Addr string
}

// Begin adds a member, and withholds its address.
func (l Late) Begin(e *Etcd) LateJoin {
	e.tb.Helper()
	return l.BeginWithholding(e, AddressOf(e.Namespace, e.NextMember()))
}

// BeginWithholding adds a member, and withholds the reports that match. An init container keeps the member's etcd
// from starting until the kubelet has reported its address, so the kubelet's own delay takes nothing from a hold.
func (l Late) BeginWithholding(e *Etcd, matches func(Report) bool) LateJoin {
	e.tb.Helper()
	withheld, gate := l.API.Withhold(e.tb, matches), NewGate(e.tb, e.cluster)
	joining := e.BeginJoin(gate.AsInitContainer)
	_, startEtcd := gate.Await()
	addr := e.Address(joining.Member)
	withheld.AwaitCaught()
	startEtcd()
	return LateJoin{joining, withheld, addr}
}

// AwaitLookup waits until a server that forwards to upstream has the seed's query about the member's address.
func (j LateJoin) AwaitLookup(upstream *Upstream) {
	j.Joining.tb.Helper()
	j.Await("the seed looked its address up", upstream.Asked(j.Addr))
}
