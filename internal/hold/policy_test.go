package hold

import (
	"testing"
	"time"

	"github.com/podptr/podptr/podindex"
)

func TestRoles(t *testing.T) {
	var (
		member   = podindex.Address{Namespace: "db", Member: podindex.Member{Name: "etcd-0.etcd.db"}}
		pod      = podindex.Address{Namespace: "db"}
		node     = podindex.Address{}
		withPeer = podindex.Ties{FellowIn: []podindex.Service{{Namespace: "db", Name: "etcd"}}, Neighbour: true}
		nextDoor = podindex.Ties{Neighbour: true}
	)
	for name, tc := range map[string]struct {
		source     podindex.Address
		ties       podindex.Ties
		forwarders []string
		want       role
	}{
		"etcd peer":                  {member, withPeer, nil, etcdPeer},
		"etcd peer among forwarders": {member, withPeer, []string{"db"}, etcdPeer},
		"etcd peer's node":           {node, withPeer, nil, peersNode},
		"other node":                 {node, podindex.Ties{}, nil, forwarder},
		"unknown address":            {podindex.Address{Free: true}, podindex.Ties{}, nil, forwarder},
		"terminating pod's address":  {podindex.Address{Namespace: "db", Free: true}, podindex.Ties{}, nil, forwarder},
		"forwarder":                  {pod, nextDoor, []string{"db"}, forwarder},
		"member among forwarders":    {member, nextDoor, []string{"db"}, sameNamespace},
		"member of another Service":  {member, nextDoor, nil, sameNamespace},
		"pod in the namespace":       {pod, nextDoor, nil, sameNamespace},
		"pod elsewhere":              {pod, podindex.Ties{}, nil, otherPod},
	} {
		if got := roleOf(tc.source, tc.ties, tc.forwarders); got != tc.want {
			t.Errorf("%s: got role %d, want %d", name, got, tc.want)
		}
	}
}

// TestTableOfClients has the rows of docs/behaviour.md, with a column for each kind of address.
func TestTableOfClients(t *testing.T) {
	const long, short = 4 * time.Second, 1800 * time.Millisecond
	var (
		never    = terms{}
		held     = func(d time.Duration) terms { return terms{hold: d} }
		helped   = func(d time.Duration) terms { return terms{hold: d, mayAssume: true, mayIgnore: true} }
		forwards = terms{hold: short, mayAssume: true}
	)
	columns := []situation{
		{near: true, private: true}, {private: true}, {}, {near: true, handMade: true},
		{near: true, unsuccessful: 1}, {near: true, unsuccessful: 2}, {near: true, unsuccessful: 3},
	}
	for client, row := range map[role][]terms{
		// near, private, public, hand-made, then near after one, two and three unsuccessful
		etcdPeer:      {helped(long), held(long), never, held(long), helped(long), helped(long), helped(long)},
		peersNode:     {helped(short), never, never, held(short), helped(short), helped(short), helped(short)},
		forwarder:     {forwards, never, never, never, forwards, forwards, {mayAssume: true}},
		sameNamespace: {held(long), never, never, never, never, never, never},
		otherPod:      {never, never, never, never, never, never, never},
	} {
		for i, s := range columns {
			s.role = client
			if got := termsFor(s, fullWait); got != row[i] {
				t.Errorf("%+v: got %+v, want %+v", s, got, row[i])
			}
		}
	}
}

func TestWaitOptionBoundsTheTerms(t *testing.T) {
	for _, tc := range []struct {
		client role
		wait   time.Duration
		want   terms
	}{
		{etcdPeer, 5 * time.Second, terms{hold: 5 * time.Second, mayAssume: true, mayIgnore: true}},
		{etcdPeer, 3 * time.Second, terms{hold: 3 * time.Second, mayAssume: true}},
		{peersNode, 3 * time.Second, terms{hold: forwarderWait, mayAssume: true}},
		{peersNode, time.Second, terms{hold: time.Second, mayAssume: true}},
	} {
		if got := termsFor(situation{role: tc.client, near: true}, tc.wait); got != tc.want {
			t.Errorf("role %d, wait %v: got %+v, want %+v", tc.client, tc.wait, got, tc.want)
		}
	}
}
