package evidence

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
)

const (
	probeTimeout = 10 * time.Second
	// probeServerName marks, in etcd's log, the connection that a probe leaves there as rejected.
	probeServerName = "podptr-check.invalid"
)

// probePeerPorts asks the members' peer ports, which tell what etcd really serves, however it was configured.
func (g *gatherer) probePeerPorts(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var group sync.WaitGroup
	for _, m := range g.Members {
		group.Go(func() { m.PortErr = g.probe(ctx, m) })
	}
	group.Wait()
	if silent := func(m *Member) bool { return m.PortErr != nil }; g.Any(silent) {
		cause := g.Find(silent).PortErr.Error()
		if strings.Contains(cause, "connection refused") { // at the end of several lines from the container runtime
			cause = "nothing listens on the pod's loopback address"
		}
		g.note("Could not ask the peer port of %s, and went by the pod's spec: %s.", g.PodNames(silent), cause)
	}
}

// probe begins a TLS handshake, presents no certificate, and corrects m by what the port shows.
func (g *gatherer) probe(ctx context.Context, m *Member) error {
	conn, err := g.cluster.Dial(ctx, m.Pod, g.PeerPort(m))
	if err != nil {
		return err
	}
	defer conn.Close()
	var wantsClientCert bool
	err = tls.Client(conn, &tls.Config{
		ServerName:         probeServerName,
		InsecureSkipVerify: true, //nolint:gosec // the certificate is what we came for, and nothing is sent
		VerifyConnection: func(state tls.ConnectionState) error {
			m.served = state.PeerCertificates
			return nil
		},
		GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			wantsClientCert, m.LoadedCAs = true, request.AcceptableCAs
			return new(tls.Certificate), nil
		},
	}).HandshakeContext(ctx)

	var notTLS tls.RecordHeaderError
	switch chain := m.served; {
	case errors.As(err, &notTLS) && string(notTLS.RecordHeader[:]) == "HTTP/":
		m.Security = etcdpod.PlainHTTP
	case wantsClientCert: // before TLS 1.3 the handshake then fails, after it has shown all
		m.Security = etcdpod.MutualTLS
	case err != nil:
		return err
	case len(chain) == 1 && slices.Equal(chain[0].RawIssuer, chain[0].RawSubject) && chain[0].Subject.String() == "O=etcd":
		m.Security = etcdpod.AutoTLS
	default:
		m.Security = etcdpod.ServerTLS
	}
	return nil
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
