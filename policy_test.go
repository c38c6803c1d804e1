package podptr

import (
	"testing"
	"time"

	"github.com/podptr/podptr/podindex"
)

func TestRoles(t *testing.T) {
	var (
		member     = podindex.Address{Namespace: "db", Member: podindex.Member{Name: "etcd-0.etcd.db"}}
		pod        = podindex.Address{Namespace: "db"}
		node       = podindex.Address{}
		withFellow = podindex.Ties{FellowIn: []podindex.Service{{Namespace: "db", Name: "etcd"}}, Neighbour: true}
		nextDoor   = podindex.Ties{Neighbour: true}
	)
	for name, tc := range map[string]struct {
		source     podindex.Address
		ties       podindex.Ties
		forwarders []string
		want       role
	}{
		"fellow":                    {member, withFellow, nil, fellow},
		"fellow among forwarders":   {member, withFellow, []string{"db"}, fellow},
		"fellow's node":             {node, withFellow, nil, fellowsNode},
		"other node":                {node, podindex.Ties{}, nil, otherRelay},
		"unknown address":           {podindex.Address{Free: true}, podindex.Ties{}, nil, otherRelay},
		"terminating pod's address": {podindex.Address{Namespace: "db", Free: true}, podindex.Ties{}, nil, otherRelay},
		"forwarder":                 {pod, nextDoor, []string{"db"}, otherRelay},
		"member among forwarders":   {member, nextDoor, []string{"db"}, neighbour},
		"member of another Service": {member, nextDoor, nil, neighbour},
		"pod in the namespace":      {pod, nextDoor, nil, neighbour},
		"pod elsewhere":             {pod, podindex.Ties{}, nil, otherPod},
	} {
		if got := roleOf(tc.source, tc.ties, tc.forwarders); got != tc.want {
			t.Errorf("%s: got role %d, want %d", name, got, tc.want)
		}
	}
}

// TestTableOfAskers has the rows of docs/behaviour.md, with a column for each kind of address.
func TestTableOfAskers(t *testing.T) {
	const long, short = 4 * time.Second, 1800 * time.Millisecond
	var (
		never  = terms{}
		held   = func(d time.Duration) terms { return terms{hold: d} }
		helped = func(d time.Duration) terms { return terms{hold: d, mayAssume: true, mayIgnore: true} }
		relay  = terms{hold: short, mayAssume: true}
	)
	columns := []situation{
		{near: true, private: true}, {private: true}, {}, {near: true, handMade: true},
		{near: true, strikes: 1}, {near: true, strikes: 2}, {near: true, strikes: 3},
	}
	for asker, row := range map[role][]terms{
		// near, private, public, hand-made, then near after one, two and three strikes
		fellow:      {helped(long), held(long), never, held(long), helped(long), helped(long), helped(long)},
		fellowsNode: {helped(short), never, never, held(short), helped(short), helped(short), helped(short)},
		otherRelay:  {relay, never, never, never, relay, relay, {mayAssume: true}},
		neighbour:   {held(long), never, never, never, never, never, never},
		otherPod:    {never, never, never, never, never, never, never},
	} {
		for i, s := range columns {
			s.role = asker
			if got := termsFor(s, fullWait); got != row[i] {
				t.Errorf("%+v: got %+v, want %+v", s, got, row[i])
			}
		}
	}
}

func TestWaitOptionBoundsTheTerms(t *testing.T) {
	for _, tc := range []struct {
		asker role
		wait  time.Duration
		want  terms
	}{
		{fellow, 5 * time.Second, terms{hold: 5 * time.Second, mayAssume: true, mayIgnore: true}},
		{fellow, 3 * time.Second, terms{hold: 3 * time.Second, mayAssume: true}},
		{fellowsNode, 3 * time.Second, terms{hold: relayWait, mayAssume: true}},
		{fellowsNode, time.Second, terms{hold: time.Second, mayAssume: true}},
	} {
		if got := termsFor(situation{role: tc.asker, near: true}, tc.wait); got != tc.want {
			t.Errorf("role %d, wait %v: got %+v, want %+v", tc.asker, tc.wait, got, tc.want)
		}
	}
}
