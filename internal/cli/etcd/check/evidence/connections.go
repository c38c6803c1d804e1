package evidence

import (
	"maps"
	"slices"
	"sync"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// A connectionPool keeps connections to DNS servers open between uses, since a port-forward costs far more than a query.
// The zero connectionPool is empty.
type connectionPool struct {
	mu   sync.Mutex
	idle map[string][]*clusterdns.DNSClient // by the server's name
}

// take returns a client that nobody else is using.
func (p *connectionPool) take(server string, dial dialer) *clusterdns.DNSClient {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[server]
	if len(idle) == 0 {
		return &clusterdns.DNSClient{Server: server, Dial: dial}
	}
	p.idle[server] = idle[1:]
	return idle[0]
}

func (p *connectionPool) giveBack(client *clusterdns.DNSClient) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[string][]*clusterdns.DNSClient{}
	}
	p.idle[client.Server] = append(p.idle[client.Server], client)
}

func (p *connectionPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range slices.Concat(slices.Collect(maps.Values(p.idle))...) {
		client.Close()
	}
}
