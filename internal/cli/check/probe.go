package check

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/podptr/podptr/internal/cli/check/etcdpod"
	"github.com/podptr/podptr/internal/cli/check/peer"
	"github.com/podptr/podptr/internal/cli/cmdutil"
)

const probeTimeout = 10 * time.Second

// A probe is the answer of a member's peer port, or why there is none.
type probe struct {
	peer.Port
	err error
}

// probePeerPorts asks the members' peer ports, which tell what etcd really serves, however it was configured.
func (in *inquiry) probePeerPorts(ctx context.Context, dial cmdutil.Dialer) []probe {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	probes := make([]probe, len(in.members))
	var group sync.WaitGroup
	for i, m := range in.members {
		group.Go(func() {
			conn, err := dial(ctx, m.pod, in.peerPort(m))
			if probes[i].err = err; err == nil {
				defer conn.Close()
				probes[i].Port, probes[i].err = peer.Probe(ctx, conn)
			}
		})
	}
	group.Wait()
	if i := slices.IndexFunc(probes, func(p probe) bool { return p.err != nil }); i >= 0 {
		silent := in.podNames(func(m *member) bool { return probes[slices.Index(in.members, m)].err != nil })
		cause := probes[i].err.Error()
		if strings.Contains(cause, "connection refused") { // at the end of several lines from the container runtime
			cause = "nothing listens on the pod's loopback address"
		}
		in.note("Could not ask the peer port of %s, and went by the pod's spec: %s.", silent, cause)
	}
	return probes
}

// peerPort is the port on which m listens to its peers.
func (in *inquiry) peerPort(m *member) int {
	for _, u := range slices.Concat(m.etcd.URLs("listen-peer-urls"), m.advertised) {
		if port, err := strconv.Atoi(u.Port()); err == nil {
			return port
		}
	}
	for _, p := range m.etcd.Container.Ports {
		if strings.Contains(p.Name, "peer") {
			return int(p.ContainerPort)
		}
	}
	for _, p := range in.service.Spec.Ports {
		if strings.Contains(p.Name, "peer") {
			return int(cmp.Or(p.TargetPort.IntVal, p.Port))
		}
	}
	return etcdpod.DefaultPeerPort
}

func (p probe) security() etcdpod.Security {
	switch {
	case p.Chain == nil:
		return etcdpod.PlainHTTP
	case p.WantsClientCert:
		return etcdpod.MutualTLS
	case p.IsAutoTLS():
		return etcdpod.AutoTLS
	}
	return etcdpod.ServerTLS
}
