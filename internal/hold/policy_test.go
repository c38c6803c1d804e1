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
		"etcd peer's node":           {node, withPeer, nil, forwarder},
		"other node":                 {node, podindex.Ties{}, nil, forwarder},
		"unknown address":            {podindex.Address{Free: true}, podindex.Ties{}, nil, forwarder},
		"terminating pod's address":  {podindex.Address{Namespace: "db", Free: true}, podindex.Ties{}, nil, forwarder},
		"pod among forwarders":       {pod, nextDoor, []string{"db"}, forwarder},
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

// TestWhoIsHeld has the rows of docs/behaviour.md, with a column for each kind of address.
func TestWhoIsHeld(t *testing.T) {
	const long, short = 4500 * time.Millisecond, 1800 * time.Millisecond
	columns := []situation{
		{near: true, private: true}, {private: true}, {}, {near: true, handMade: true},
		{near: true, unsuccessful: 1}, {near: true, unsuccessful: 2}, {near: true, unsuccessful: 3},
	}
	for _, row := range []struct {
		role        role
		joinAtStake bool
		want        []time.Duration // near, private, public, hand-made, then near after one, two and three unsuccessful holds
	}{
		{etcdPeer, true, []time.Duration{long, long, 0, long, long, long, long}},
		{forwarder, true, []time.Duration{short, 0, 0, short, short, short, short}},
		{forwarder, false, []time.Duration{short, 0, 0, 0, short, short, 0}},
		{sameNamespace, true, []time.Duration{long, 0, 0, 0, 0, 0, 0}},
		{otherPod, true, []time.Duration{0, 0, 0, 0, 0, 0, 0}},
	} {
		for i, s := range columns {
			s.role, s.joinAtStake = row.role, row.joinAtStake
			for _, s.wait = range []time.Duration{5 * time.Second, 3 * time.Second, time.Second} {
				if got, want := s.limit(), min(row.want[i], s.wait); got != want {
					t.Errorf("%+v: got %v, want %v", s, got, want)
				}
			}
		}
	}
}

func TestHowTheReplyChanges(t *testing.T) {
	replies := []Reply{{Final: true}, {HasAnswer: true, Final: true}, {}}
	type changes [4]Change // for a denial, a name, a failure, and when the server stops
	never := changes{}
	for name, tc := range map[string]struct {
		role role
		edit func(*situation)
		want changes
	}{
		"etcd peer":                  {etcdPeer, func(*situation) {}, changes{Truncate, Truncate, Unchanged, Refuse}},
		"etcd peer, over TCP":        {etcdPeer, func(s *situation) { s.TCP = true }, changes{3: Refuse}},
		"etcd peer, second hold":     {etcdPeer, func(s *situation) { s.unsuccessful = 1 }, changes{3: Refuse}},
		"forwarder":                  {forwarder, func(*situation) {}, changes{Refuse, Truncate, Refuse, Refuse}},
		"forwarder, over TCP":        {forwarder, func(s *situation) { s.TCP = true }, changes{Refuse, Truncate, Refuse, Refuse}},
		"forwarder, third hold":      {forwarder, func(s *situation) { s.unsuccessful = 2 }, changes{Refuse, Unchanged, Refuse, Refuse}},
		"forwarder, fourth hold":     {forwarder, func(s *situation) { s.unsuccessful = 3 }, changes{3: Refuse}},
		"forwarder, no join":         {forwarder, func(s *situation) { s.joinAtStake = false }, never},
		"pod in the same namespace":  {sameNamespace, func(*situation) {}, never},
		"no EDNS":                    {forwarder, func(s *situation) { s.EDNS = false }, never},
		"address only private":       {etcdPeer, func(s *situation) { s.near, s.private = false, true }, never},
		"hand-made endpoint":         {etcdPeer, func(s *situation) { s.handMade = true }, never},
		"wait 4s, the least that is": {etcdPeer, func(s *situation) { s.wait = 4 * time.Second }, changes{Truncate, Truncate, Unchanged, Refuse}},
		"wait 3s":                    {forwarder, func(s *situation) { s.wait = 3 * time.Second }, never},
	} {
		s := situation{Query: Query{EDNS: true}, role: tc.role, wait: maxWait, joinAtStake: true, near: true}
		tc.edit(&s)
		got := changes{3: s.change(Reply{}, true)}
		for i, reply := range replies {
			got[i] = s.change(reply, false)
		}
		if got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
