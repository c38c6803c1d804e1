package lab

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/miekg/dns"
)

// denyingUpstream denies every name with an SOA, as a public resolver does for private addresses. The
// SOA is what lets a cache keep the denial.
var denyingUpstream = sync.OnceValue(func() error {
	d, err := StartCoreDNS(context.Background(), "upstream", `.:53 {
    bind `+UpstreamIP+`
    template ANY ANY {
        rcode NXDOMAIN
        authority ". 3600 IN SOA ns.invalid. hostmaster.invalid. 1 3600 600 86400 3600"
    }
}
`)
	if err == nil {
		go d.supervise()
	}
	return err
})

// startUpstream starts the resolver at [UpstreamIP], which lasts as long as the program.
func (c *Cluster) startUpstream(context.Context) error {
	if c.options.Upstream == nil {
		return denyingUpstream()
	}
	_, err := ServeDNS(UpstreamIP, c.options.Upstream)
	return err
}

// ServeDNS has handler answer on port 53 of addr, over UDP and TCP, until stop is called.
func ServeDNS(addr string, handler dns.Handler) (stop func() error, err error) {
	udp, err := net.ListenPacket("udp", net.JoinHostPort(addr, "53"))
	if err != nil {
		return nil, err
	}
	tcp, err := net.Listen("tcp", net.JoinHostPort(addr, "53"))
	if err != nil {
		return nil, errors.Join(err, udp.Close())
	}
	// Each ends with an error when its socket is closed.
	go func() { _ = dns.ActivateAndServe(nil, udp, handler) }()
	go func() { _ = dns.ActivateAndServe(tcp, nil, handler) }()
	return func() error { return errors.Join(udp.Close(), tcp.Close()) }, nil
}
