package evidence

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/podptr/podptr/internal/cli/check/evidence/etcdpod"
)

const (
	probeTimeout = 10 * time.Second
	// probeServerName marks, in etcd's log, the connection that a probe leaves there as rejected.
	probeServerName = "podptr-check.invalid"
)

// A probe is what a member's peer port shows to a stranger.
type probe struct {
	err error // why there is no answer
	// chain is the certificate that it serves, and then the intermediates. It is nil for plain HTTP.
	chain           []*x509.Certificate
	wantsClientCert bool
}

// probePeerPorts asks the members' peer ports, which tell what etcd really serves, however it was configured.
func (g *gatherer) probePeerPorts(ctx context.Context) []probe {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	probes := make([]probe, len(g.Members))
	var group sync.WaitGroup
	for i, m := range g.Members {
		group.Go(func() {
			probes[i] = g.probe(ctx, m)
			m.PortErr = probes[i].err
		})
	}
	group.Wait()
	if silent := func(m *Member) bool { return m.PortErr != nil }; g.Any(silent) {
		cause := g.Find(silent).PortErr.Error()
		if strings.Contains(cause, "connection refused") { // at the end of several lines from the container runtime
			cause = "nothing listens on the pod's loopback address"
		}
		g.note("Could not ask the peer port of %s, and went by the pod's spec: %s.", g.PodNames(silent), cause)
	}
	return probes
}

// probe begins a TLS handshake, and presents no certificate.
func (g *gatherer) probe(ctx context.Context, m *Member) (p probe) {
	conn, err := g.cluster.Dial(ctx, m.Pod, g.PeerPort(m))
	if err != nil {
		return probe{err: err}
	}
	defer conn.Close()
	err = tls.Client(conn, &tls.Config{
		ServerName:         probeServerName,
		InsecureSkipVerify: true, //nolint:gosec // the certificate is what we came for, and nothing is sent
		VerifyConnection: func(state tls.ConnectionState) error {
			p.chain = state.PeerCertificates
			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			p.wantsClientCert = true
			return new(tls.Certificate), nil
		},
	}).HandshakeContext(ctx)

	var notTLS tls.RecordHeaderError
	isHTTP := errors.As(err, &notTLS) && string(notTLS.RecordHeader[:]) == "HTTP/"
	// Before TLS 1.3 the handshake fails for want of our certificate, after it has shown all.
	if !isHTTP && !p.wantsClientCert {
		p.err = err
	}
	return p
}

// PeerPort is the port on which m listens to its peers.
func (f *Facts) PeerPort(m *Member) int {
	for _, u := range slices.Concat(m.Etcd.URLs("listen-peer-urls"), m.Etcd.URLs("initial-advertise-peer-urls")) {
		if port, err := strconv.Atoi(u.Port()); err == nil {
			return port
		}
	}
	for _, p := range m.Etcd.Container.Ports {
		if strings.Contains(p.Name, "peer") {
			return int(p.ContainerPort)
		}
	}
	for _, p := range f.Service.Spec.Ports {
		if strings.Contains(p.Name, "peer") {
			return int(cmp.Or(p.TargetPort.IntVal, p.Port))
		}
	}
	return etcdpod.DefaultPeerPort
}

func (p probe) security() etcdpod.Security {
	switch {
	case p.chain == nil:
		return etcdpod.PlainHTTP
	case p.wantsClientCert:
		return etcdpod.MutualTLS
	case len(p.chain) == 1 && slices.Equal(p.chain[0].RawIssuer, p.chain[0].RawSubject) && p.chain[0].Subject.String() == "O=etcd":
		return etcdpod.AutoTLS
	}
	return etcdpod.ServerTLS
}
