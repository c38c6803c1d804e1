package main

import (
	"context"
	"fmt"

	"github.com/podptr/podptr/deploy/direct"
	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/synth"
)

const (
	directPods = 50_000
	// directTarget is the most that the direct-only standalone's peak memory may be, as a share of the baseline's.
	directTarget = 0.55
)

func directSetup() setup {
	return setup{name: "typical", kubernetes: lab.Kubernetes134, pods: directPods, preload: synth.Preload(directPods), parts: wantedOf("direct")}
}

// direct compares the life of the direct-only standalone with that of CoreDNS without podptr.
func (b *bench) direct(ctx context.Context) error {
	// A third server is the standalone's upstream, so that the baseline does not get its queries too.
	upstream, err := b.StartDNS(ctx, "cluster-dns", lab.Corefile{})
	if err != nil {
		return err
	}
	defer upstream.Kill()
	ratio, err := b.compareLives(ctx, []variant{variants()[0], {name: "direct", corefile: lab.Corefile{Upstream: upstream.Addr}}}, "rule")
	if err != nil {
		return err
	}
	verdict := "met"
	if ratio > directTarget {
		verdict = "MISSED"
	}
	fmt.Printf("the target of at most %.2f is %s, with %.3f\n", directTarget, verdict, ratio)
	return nil
}

// startDirect runs the variant "direct", which takes only its address and upstream from corefile.
func startDirect(ctx context.Context, corefile lab.Corefile, env string) (*lab.CoreDNS, error) {
	text, err := direct.Files.ReadFile("Corefile")
	if err != nil {
		return nil, err
	}
	return startStandalone(ctx, "direct", string(text), corefile.Addr, corefile.Upstream, env)
}
