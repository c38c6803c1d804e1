package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/remedy"
)

// schemesOf returns the schemes in a member's three settings for peers, each once.
func schemesOf(m *member) (schemes lines) {
	urls := slices.Concat(m.Etcd.URLs("listen-peer-urls"), m.Etcd.URLs("initial-advertise-peer-urls"))
	for _, listed := range m.Etcd.InitialCluster() {
		urls = append(urls, listed...)
	}
	for _, u := range urls {
		schemes = appendNew(schemes, u.Scheme)
	}
	slices.Sort(schemes)
	return schemes
}

// schemeMismatch explains errors of one side speaking TLS. If all settings agree, the other scheme is in the members' data.
func schemeMismatch(e etcd, quotes lines) fault {
	f := fault{code: codeSchemeMismatch, proof: likely, evidence: quotes}
	var all lines
	for _, m := range e.Members {
		all = appendNew(all, schemesOf(m)...)
	}
	if len(all) != 1 || e.Any(func(m *member) bool { return m.PeerURL == nil || len(m.Etcd.URLs("listen-peer-urls")) == 0 }) {
		for _, m := range e.Those(func(m *member) bool { return len(schemesOf(m)) > 0 }) {
			f.evidence = append(f.evidence, "the peer URLs of "+m.Pod.Name+" have "+strings.Join(schemesOf(m), " and "))
		}
		f.fix = steps{say("Use one scheme on every member, in --listen-peer-urls, --initial-advertise-peer-urls and --initial-cluster. " +
			`If the cluster has formed, use the scheme that it formed with: its data keeps those URLs, and "etcdctl member update" needs quorum.`)}
		return f
	}
	wanted, stored := all[0], "http"
	if wanted == "http" {
		stored = "https"
	}
	f.reasons = lines{fmt.Sprintf("Every member's settings say %s, but a cluster that has formed dials the URLs in its data, and those still say %s.", wanted, stored)}
	update := remedy.UpdateMembers.Step()
	for _, m := range e.Members {
		update = update.With(fmt.Sprintf("etcdctl member update MEMBER_ID --peer-urls=%s", m.PeerURL))
	}
	f.fix = steps{update.Placeholder("MEMBER_ID", `that member's ID in "etcdctl member list"`)}
	if quorumOf(e) != QuorumKept {
		goBack := say("Changing them needs quorum, so first go back to " + stored + " in every member's settings, and restart the members.")
		f.fix = steps{goBack, f.fix[0], say("Then restart the members with " + wanted + " again.")}
	}
	return f
}
