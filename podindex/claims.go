package podindex

import (
	"bytes"
	"cmp"
	"iter"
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

// owner returns the pod with the winning claim on an address, or nil. A Service's or node's address has none.
func (ix *Index) owner(a ip) *pod {
	if p := ix.owners[a]; p != nil && !ix.reserved(a) {
		return p
	}
	return nil
}

// claims yields the owner of an address, and then the other pods that report the address.
func (ix *Index) claims(a ip) iter.Seq[*pod] {
	return func(yield func(*pod) bool) {
		if owner := ix.owner(a); owner == nil || !yield(owner) {
			return
		}
		for _, p := range ix.otherClaims[a] {
			if !yield(p) {
				return
			}
		}
	}
}

// reserved reports whether an address is a node's or a Service's.
func (ix *Index) reserved(a ip) bool { return ix.nodes[a] != nil || ix.clusterIPs[a] > 0 }

func (ix *Index) claim(a ip, p *pod) {
	if owner := ix.owners[a]; owner != nil {
		if byClaim(owner, p) < 0 {
			owner, p = p, owner
		}
		at, _ := slices.BinarySearchFunc(ix.otherClaims[a], owner, byClaim)
		ix.otherClaims[a] = slices.Insert(ix.otherClaims[a], at, owner)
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
		ix.owners[a] = others[0]
		drop(ix.otherClaims, a, ix.owners[a])
	}
	count(ix.blocks, a.block(), -1)
	ix.notify(subject{addr: a})
}
