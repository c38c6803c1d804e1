package jointest

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func refusalOf(addr string) string {
	return fmt.Sprintf(`{"msg":"rejected connection on peer endpoint","error":"tls: \"%s\" does not match any of DNSNames [\"*.etcd\"]"}`+"\n", addr)
}

func TestJoins(t *testing.T) {
	joins := fate{joins: true, ownLog: `{"msg":"established TCP streaming connection with remote peer","stream-writer-type":"stream Message"}`}
	unreachable := fate{ownLog: `{"error":"Get \"https://seed.etcd:2380/members\": dial tcp 10.244.0.2:2380: i/o timeout"}`}
	for _, tc := range []struct {
		name, nodes  string
		fates        map[string]fate
		rows         []string
		warning, err string
	}{
		{
			name: "three of many nodes", nodes: "a b c d e",
			fates: map[string]fate{"b": joins, "c": joins, "d": joins},
			rows:  []string{"b joined", "c joined", "d joined"},
		},
		{
			name: "one node", nodes: "a",
			fates: map[string]fate{"a": joins},
			rows:  []string{"a joined"},
		},
		{
			name: "each refusal is its own", nodes: "a b c d",
			fates: map[string]fate{"b": {seedLog: refusalOf("10.0.0.2")}, "c": joins, "d": {seedLog: refusalOf("10.0.0.4")}},
			rows: []string{
				"b refused the seed refused 10.0.0.2, and the member exited",
				"c joined",
				"d refused the seed refused 10.0.0.4, and the member exited",
			},
		},
		{
			name: "the member refuses the seed", nodes: "a b",
			fates: map[string]fate{"b": {joins: true, ownLog: refusalOf("10.0.0.1")}},
			rows:  []string{"b refused the member joined, but refused the seed's connections from 10.0.0.1"},
		},
		{
			name: "the seed never dials back", nodes: "a b",
			fates: map[string]fate{"b": {joins: true}},
			rows:  []string{"b joined"}, warning: "no connection from the seed",
		},
		{
			name: "an earlier refusal does not explain an exit", nodes: "a b c",
			fates: map[string]fate{"b": {seedLog: refusalOf("10.0.0.2")}, "c": unreachable},
			rows:  []string{"b refused the seed refused 10.0.0.2, and the member exited"},
			err:   "the member on c cannot reach the seed on a: dial tcp 10.244.0.2:2380: i/o timeout",
		},
		{
			name: "a crash", nodes: "a b",
			fates: map[string]fate{"b": {ownLog: "no space left on device"}},
			err:   "pod member-1 exited with code 1 (Error); its log ends:\n  no space left on device",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				etcd := newFakeEtcd(t, strings.Fields(tc.nodes), tc.fates)
				test, _ := etcd.newJoinTest("")
				test.cluster.Client, test.cluster.Dial = etcd, etcd.dial
				must(t, test.startSeed(t.Context()))
				defer test.etcd.Close()

				if err := test.joinFromEachNode(t.Context()); tc.err == "" {
					must(t, err)
				} else {
					wantError(t, err, tc.err)
				}
				var rows []string
				for _, j := range test.report.Joins {
					rows = append(rows, strings.TrimSpace(fmt.Sprint(j.Node, " ", j.Result, " ", j.Refusal)))
				}
				if diff := cmp.Diff(tc.rows, rows); diff != "" {
					t.Errorf("the rows (-want +got):\n%s", diff)
				}
				if got := strings.Join(test.report.Warnings, "\n"); !strings.Contains(got, tc.warning) || tc.warning == "" && got != "" {
					t.Errorf("got the warnings %q, want %q", got, tc.warning)
				}
			})
		})
	}
}

func TestMeasuringTheLimit(t *testing.T) {
	const first = "2026-01-02T03:04:05.100000000Z starting\n"
	for name, tc := range map[string]struct {
		heldBack fate
		delay    time.Duration
		want     string
	}{
		"refused":       {fate{ownLog: first + "2026-01-02T03:04:12.350000000Z cannot fetch cluster info from peer urls\n"}, 0, "7.25 false"},
		"joins":         {fate{joins: true}, 12 * time.Second, "12 true"},
		"not held back": {fate{joins: true}, 2 * time.Second, "not seen to be held back"},
		"another cause": {fate{ownLog: first + "2026-01-02T03:04:06.000000000Z no space left on device\n"}, 0, "no space left on device"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				etcd := newFakeEtcd(t, []string{"a"}, map[string]fate{"a": tc.heldBack})
				test, _ := etcd.newJoinTest("")
				test.cluster.Client, test.cluster.Dial = etcd, etcd.dial
				test.report.Joins = []join{{Node: "a", Result: resultJoined}}
				must(t, test.startSeed(t.Context()))
				defer test.etcd.Close()
				test.stopwatch.mu.Lock()
				test.stopwatch.started["member-1"] = time.Now().Add(-tc.delay)
				test.stopwatch.mu.Unlock()
				got := fmt.Sprint(test.measureLimit(t.Context()))
				if r := test.report; r.Limit != nil {
					got = fmt.Sprint(*r.Limit, r.LimitIsMinimum)
				}
				if !strings.HasSuffix(got, tc.want) || test.report.exit() != nil {
					t.Errorf("got %q and the exit %v, want %q and a pass", got, test.report.exit(), tc.want)
				}
			})
		})
	}
}
