package jointest

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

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
				trial, _ := etcd.newTrial("")
				trial.cluster.Client, trial.cluster.Dial = etcd, etcd.dial
				must(t, trial.startSeed(t.Context()))
				defer trial.etcd.Close()

				if err := trial.joinFromEachNode(t.Context()); tc.err == "" {
					must(t, err)
				} else {
					wantError(t, err, tc.err)
				}
				var rows []string
				for _, j := range trial.report.Joins {
					rows = append(rows, strings.TrimSpace(fmt.Sprint(j.Node, " ", j.Result, " ", j.Refusal)))
				}
				if diff := cmp.Diff(tc.rows, rows); diff != "" {
					t.Errorf("the rows (-want +got):\n%s", diff)
				}
				if got := strings.Join(trial.report.Warnings, "\n"); !strings.Contains(got, tc.warning) || tc.warning == "" && got != "" {
					t.Errorf("got the warnings %q, want %q", got, tc.warning)
				}
			})
		})
	}
}
