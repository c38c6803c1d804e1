package podindex

import "net/netip"

// Survey is all that the index knows about one client's query for one address, at one moment.
type Survey struct {
	Client     Client
	Starts     Starts
	Address    Address
	InPodBlock bool // see View.InPodBlock
	// Announcers lists the starting members of etcd Services whose annotations announce the address, the latest first.
	Announcers []Member
}

// Survey reads the index once, so that no event falls between the parts of the result.
func (v View) Survey(client, addr netip.Addr) Survey {
	a := ipOf(addr)
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	starts := v.starts()
	return Survey{
		Client:     v.client(ipOf(client), starts),
		Starts:     starts.Starts,
		Address:    v.lookup(a),
		InPodBlock: v.inPodBlock(a),
		Announcers: v.announcers(a),
	}
}
