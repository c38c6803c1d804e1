// Package probe observes a CoreDNS process from outside: its answers, metrics and memory.
package probe

import (
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// PTR returns the reverse query for addr.
func PTR(addr string) *dns.Msg {
	name, _ := dns.ReverseAddr(addr)
	return new(dns.Msg).SetQuestion(name, dns.TypePTR)
}

// A returns the query for the IPv4 addresses of a fully qualified name.
func A(name string) *dns.Msg { return new(dns.Msg).SetQuestion(name, dns.TypeA) }

// Client asks port 53 of Server.
type Client struct {
	Server string
	From   string // an address of the node; any if empty
	TCP    bool
}

// Exchange makes one try. Its time-out is only a guard against hanging.
func (c Client) Exchange(query *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Dialer: &net.Dialer{Timeout: 30 * time.Second, LocalAddr: &net.UDPAddr{IP: net.ParseIP(c.From)}}}
	if c.TCP {
		client.Net, client.Dialer.LocalAddr = "tcp", &net.TCPAddr{IP: net.ParseIP(c.From)}
	}
	client.Timeout = client.Dialer.Timeout
	reply, _, err := client.Exchange(query.Copy(), net.JoinHostPort(c.Server, "53"))
	return reply, err
}

// Ask returns the data of the answers to query, or the reply's code if there are none.
func (c Client) Ask(query *dns.Msg) (string, error) {
	reply, err := c.Exchange(query)
	if err != nil {
		return "", err
	}
	if len(reply.Answer) == 0 {
		return dns.RcodeToString[reply.Rcode], nil
	}
	var data []string
	for _, rr := range reply.Answer {
		data = append(data, dns.Field(rr, 1))
	}
	return strings.Join(data, " "), nil
}

// Expect is nil if Ask gives want.
func (c Client) Expect(query *dns.Msg, want string) error {
	got, err := c.Ask(query)
	if err == nil && got != want {
		return fmt.Errorf("%s: got %s, want %s", query.Question[0].Name, got, want)
	}
	return err
}
