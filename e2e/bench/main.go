// Command bench measures podptr beside the same binary without the stanza, and beside its
// "pods verified", on a real API server. docs/performance.md explains each figure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"

	"github.com/podptr/podptr/e2e/internal/lab"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	setups, err := checkFlags()
	if err != nil {
		log.Fatal(err)
	}
	needs := lab.Needs{Commands: []string{"kubectl-podptr"}, Prepare: func() error { return errors.Join(micro(), joins()) }}
	for _, s := range setups {
		needs.Kubernetes = append(needs.Kubernetes, s.kubernetes)
	}
	lab.Isolate(needs)
	for _, s := range setups {
		if err := s.run(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
}

// micro runs the Go benchmarks of the plugin and the index.
func micro() error {
	if !wanted("micro") {
		return nil
	}
	cmd := exec.Command("go", "test", "-p=1", "-run=^$", "-bench=.", ".", "./podindex")
	cmd.Dir, cmd.Stdout, cmd.Stderr = lab.Root(), os.Stdout, os.Stderr
	return cmd.Run()
}

// setup is a cluster to start, and the parts to run on it.
type setup struct {
	name       string
	kubernetes lab.KubernetesVersion
	pods       int
	preload    func(context.Context, *clientv3.Client) error
	parts      []string
	node       bool // it needs a kubelet, kube-proxy and cluster DNS
}

// bench is a setup whose cluster runs.
type bench struct {
	*lab.Cluster
	setup
	populated bool // see populate
}

var clusterParts = map[string]func(*bench, context.Context) error{
	"start": (*bench).start, "held": (*bench).held, "standalones": (*bench).standalones, "install": (*bench).install, "direct": (*bench).direct,
	"life": (*bench).life, "cpu": (*bench).queryCost, "wake": (*bench).wake, "churn": (*bench).churn, "commands": (*bench).commands,
}

func (s setup) run(ctx context.Context) error {
	fmt.Printf("\n== %s cluster of %d pods, Kubernetes %s ==\n", s.name, s.pods, s.kubernetes)
	cluster, err := lab.Start(ctx, lab.Options{Kubernetes: s.kubernetes, Preload: s.preload, Node: s.node, KubeProxy: s.node})
	if err != nil {
		return err
	}
	b := &bench{Cluster: cluster, setup: s}
	if s.node {
		if err := b.startClusterDNS(ctx); err != nil {
			return err
		}
	}
	for _, part := range s.parts {
		fmt.Printf("-- %s\n", part)
		if err := clusterParts[part](b, ctx); err != nil {
			return fmt.Errorf("%s: %w", part, err)
		}
	}
	return cluster.Stop()
}

// variant is a server to compare.
type variant struct {
	name, program string
	corefile      lab.Corefile
}

var withPodptr = lab.Corefile{Podptr: "podptr { startup_timeout 5m }"} // so that ready means synced

// variants returns the servers that every comparison has. The first is the baseline, and the second has podptr.
func variants() []variant {
	all := []variant{
		{"without", lab.Binary("coredns"), lab.Corefile{}},
		{"podptr", lab.Binary("coredns"), withPodptr},
		{"verified", lab.Binary("coredns"), lab.Corefile{Kubernetes: "pods verified"}},
	}
	if *other != "" {
		all = append(all, variant{"other", *other, withPodptr})
	}
	return all
}

// quantile sorts values.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1)+0.5)]
}

// report prints each variant's median and range, and the ratio of that median to the baseline's.
func report(title string, variants []variant, samples [][]float64) {
	fmt.Println(title)
	baseline := quantile(slices.Clone(samples[0]), 0.5)
	for i, values := range samples {
		values = slices.Clone(values)
		median := quantile(values, 0.5)
		fmt.Printf("  %-9s %9.1f  (%.1f to %.1f)  ratio %.3f\n", variants[i].name, median, quantile(values, 0), quantile(values, 1), median/baseline)
	}
}
