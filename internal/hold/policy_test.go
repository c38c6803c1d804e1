package hold

import (
	"testing"
	"time"

	"github.com/podptr/podptr/podindex"
)

func TestRoles(t *testing.T) {
	etcd := []podindex.Service{{Namespace: "db", Name: "etcd"}}
	for name, tc := range map[string]struct {
		client     podindex.Client
		forwarders []string
		want       role
	}{
		"etcd member":                  {podindex.Client{Namespace: "db", IsMember: true, EtcdServices: etcd}, nil, etcdMember},
		"etcd member among forwarders": {podindex.Client{Namespace: "db", IsMember: true, EtcdServices: etcd}, []string{"db"}, etcdMember},
		"etcd member's node":           {podindex.Client{JoiningServices: etcd}, nil, forwarder},
		"unknown address":              {podindex.Client{}, nil, forwarder},
		"pod among forwarders":         {podindex.Client{Namespace: "db", StartingInNamespace: true}, []string{"db"}, forwarder},
		"member among forwarders":      {podindex.Client{Namespace: "db", IsMember: true}, []string{"db"}, otherPod},
		"pod in the namespace":         {podindex.Client{Namespace: "db", StartingInNamespace: true}, nil, sameNamespace},
		"pod elsewhere":                {podindex.Client{Namespace: "db"}, nil, otherPod},
	} {
		if got := roleOf(tc.client, tc.forwarders); got != tc.want {
			t.Errorf("%s: got role %d, want %d", name, got, tc.want)
		}
	}
}

// TestWhoIsHeld has the rows of docs/behaviour.md, with a column for each kind of address.
func TestWhoIsHeld(t *testing.T) {
	const long, short, brief = 4500 * time.Millisecond, 1800 * time.Millisecond, 900 * time.Millisecond
	columns := []situation{
		{inPodNetwork: true, private: true}, {private: true}, {}, {inPodNetwork: true, handMade: true}, {inPodNetwork: true, hasPTR: true, hasExternalPTR: true},
		{inPodNetwork: true, heldBefore: true}, {inPodNetwork: true, heldBefore: true, unsuccessful: 1}, {inPodNetwork: true, heldBefore: true, unsuccessful: 3},
		{inPodNetwork: true, heldBefore: true, unsuccessful: 1, hasPTR: true, hasExternalPTR: true}, {inPodNetwork: true, heldBefore: true, unsuccessful: 3, announced: true},
	}
	for _, row := range []struct {
		role                   role
		anyStarting, hasJoiner bool
		want                   []time.Duration
	}{
		{etcdMember, true, true, []time.Duration{long, long, 0, long, long, long, long, long, 0, long}},
		{etcdMember, false, false, []time.Duration{long, 0, 0, long, brief, long, 0, 0, 0, 0}},
		{forwarder, true, true, []time.Duration{short, 0, 0, short, brief, short, short, short, brief, short}},
		{forwarder, true, false, []time.Duration{short, 0, 0, 0, brief, short, short, 0, brief, short}},
		{forwarder, false, false, make([]time.Duration, len(columns))},
		{sameNamespace, true, true, []time.Duration{long, 0, 0, 0, brief, 0, 0, 0, 0, 0}},
		{otherPod, true, true, make([]time.Duration, len(columns))},
	} {
		for i, s := range columns {
			s.role, s.anyStarting, s.anyEtcdHasJoiner = row.role, row.anyStarting, row.hasJoiner
			s.ownServiceHasJoiner = row.role == etcdMember && row.hasJoiner
			for _, s.wait = range []time.Duration{5 * time.Second, 3 * time.Second, time.Second} {
				if got, want := s.limit(), min(row.want[i], s.wait); got != want {
					t.Errorf("%+v: got %v, want %v", s, got, want)
				}
			}
		}
	}
}

func TestWhoIsMadeToAskAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		edit                    func(*situation)
		truncated, whenStopping bool
	}{
		"etcd member":                {func(*situation) {}, true, true},
		"wait 4s, the least that is": {func(s *situation) { s.wait = 4 * time.Second }, true, true},
		"over TCP":                   {func(s *situation) { s.TCP = true }, false, true},
		"second hold":                {func(s *situation) { s.unsuccessful = 1 }, false, true},
		"no joiner":                  {func(s *situation) { s.ownServiceHasJoiner = false }, false, true},
		"forwarder":                  {edit: func(s *situation) { s.role = forwarder }},
		"pod in the same namespace":  {edit: func(s *situation) { s.role = sameNamespace }},
		"no EDNS":                    {edit: func(s *situation) { s.EDNS = false }},
		"address only private":       {edit: func(s *situation) { s.inPodNetwork, s.private = false, true }},
		"hand-made endpoint":         {edit: func(s *situation) { s.handMade = true }},
		"an external PTR":            {edit: func(s *situation) { s.hasExternalPTR = true }},
		"wait 3s":                    {edit: func(s *situation) { s.wait = 3 * time.Second }},
	} {
		s := situation{Query: Query{EDNS: true}, role: etcdMember, wait: 4500 * time.Millisecond, ownServiceHasJoiner: true, inPodNetwork: true}
		if tc.edit(&s); s.truncates() != tc.truncated || s.mayBeMadeToAskAgain() != tc.whenStopping {
			t.Errorf("%s: got TC %t, and REFUSED when stopping %t", name, s.truncates(), s.mayBeMadeToAskAgain())
		}
	}
}
