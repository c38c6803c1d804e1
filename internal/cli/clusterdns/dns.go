package clusterdns

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/cli/kube"
)

// exchangeTimeout covers a tunnel's set-up, and a forwarder that waits for a dead upstream.
const exchangeTimeout = 15 * time.Second

// A DNSClient asks one server over one TCP connection, which it opens at the first question.
// It is not safe for concurrent use.
type DNSClient struct {
	Server string // its name in errors
	Dial   func(context.Context) (net.Conn, error)

	conn *dns.Conn
}

// DNS returns a client that asks the replica. The caller closes it.
func (r Replica) DNS(dial kube.Dialer) *DNSClient {
	return &DNSClient{Server: r.Pod.Name, Dial: func(ctx context.Context) (net.Conn, error) { return dial(ctx, r.Pod, r.DNSPort) }}
}

// Ask puts one question to the server.
func (c *DNSClient) Ask(ctx context.Context, name string, qtype uint16) (*dns.Msg, error) {
	query := new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype)
	reused := c.conn != nil
	reply, err := c.exchange(ctx, query)
	if err != nil && reused { // servers close connections that are idle, or after some queries
		reply, err = c.exchange(ctx, query)
	}
	if err != nil {
		return nil, fmt.Errorf("asking DNS server %s for %s %s: %w", c.Server, dns.Type(qtype), name, err)
	}
	return reply, nil
}

// Close ends the connection, if there is one. A later question opens another.
func (c *DNSClient) Close() {
	if c.conn != nil {
		_ = c.conn.Close() // nothing is in flight
		c.conn = nil
	}
}

func (c *DNSClient) exchange(ctx context.Context, query *dns.Msg) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	if c.conn == nil {
		conn, err := c.Dial(ctx)
		if err != nil {
			return nil, err
		}
		c.conn = &dns.Conn{Conn: conn}
	}
	// The dns package heeds a context's deadline, but not Ctrl-C.
	conn := c.conn
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	client := dns.Client{Net: "tcp", Timeout: exchangeTimeout}
	reply, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	if err == nil {
		return reply, nil
	}
	c.Close()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, err
}
