package podindex

import (
	"bytes"
	"cmp"
	"slices"
)

// doubt is a reason to think that a pod no longer has the addresses that it reports. A greater one weighs more.
type doubt uint8

const (
	noDoubt doubt = iota
	terminating
	onLostNode
)

// byClaim sorts the pods that report one address, the one most likely to have it first.
// An address is often reused before its old pod has left the API.
func byClaim(p, q *pod) int {
	return cmp.Or(cmp.Compare(p.doubt, q.doubt), cmp.Compare(q.created, p.created), bytes.Compare(q.uid[:], p.uid[:]))
}

// claims returns the pods that report an address, in the order of byClaim. A Service's or node's address has none.
func (ix *Index) claims(a ip) []*pod {
	if ix.owners[a] == nil || ix.reserved(a) {
		return nil
	}
	pods := append([]*pod{ix.owners[a]}, ix.otherClaims[a]...)
	slices.SortFunc(pods, byClaim)
	return pods
}

// reserved reports whether an address is a node's or a Service's.
func (ix *Index) reserved(a ip) bool { return ix.nodes[a] != nil || ix.clusterIPs[a] > 0 }

func (ix *Index) claim(a ip, p *pod) {
	if owner := ix.owners[a]; owner != nil {
		if byClaim(owner, p) < 0 {
			owner, p = p, owner
		}
		ix.otherClaims[a] = append(ix.otherClaims[a], owner)
	}
	ix.owners[a] = p
	count(ix.blocks, a.block(), +1)
	ix.notify(subject{addr: a})
}

func (ix *Index) unclaim(a ip, p *pod) {
	switch others := ix.otherClaims[a]; {
	case ix.owners[a] != p:
		drop(ix.otherClaims, a, p)
	case len(others) == 0:
		delete(ix.owners, a)
	default:
		ix.owners[a] = slices.MinFunc(others, byClaim)
		drop(ix.otherClaims, a, ix.owners[a])
	}
	count(ix.blocks, a.block(), -1)
	ix.notify(subject{addr: a})
}
