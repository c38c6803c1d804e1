// Command bench measures podptr beside the same binary without the stanza, and beside stock's
// "pods verified", on a real API server. docs/performance.md explains each figure.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/synth"
)

const allParts = "micro,rss,cpu,wake,churn"

var (
	only     = flag.String("only", allParts, "the parts to run")
	sizes    = flag.String("pods", "15000,150000", "cluster sizes, from 3000 to 180000; churn runs on the first")
	versions = flag.String("kubernetes", fmt.Sprint(lab.Kubernetes134, ",", lab.Kubernetes133), "API servers; all but the first run rss alone")
	starts   = flag.Int("starts", 5, "how often each server is started for rss")
	rounds   = flag.Int("rounds", 15, "how often each server is loaded for cpu")
	profile  = flag.Bool("profile", false, "after each load of cpu, write each server's CPU profile beside the logs")
	churnFor = flag.Duration("churn", 10*time.Minute, "how long churn lasts")
)

func wanted(part string) bool { return slices.Contains(strings.Split(*only, ","), part) }

func main() {
	log.SetFlags(0)
	flag.Parse()
	pods, kubernetes, err := checkFlags()
	if err != nil {
		log.Fatal(err)
	}
	lab.Isolate(lab.Needs{Kubernetes: kubernetes, Prepare: micro})
	for i, version := range kubernetes {
		for j, size := range pods {
			parts := []part{{"rss", (*bench).peakRSS}}
			if i == 0 {
				parts = append(parts, part{"cpu", (*bench).queryCost}, part{"wake", (*bench).wake})
			}
			if i == 0 && j == 0 {
				parts = append(parts, part{"churn", (*bench).churn})
			}
			if err := run(context.Background(), version, size, parts); err != nil {
				log.Fatal(err)
			}
		}
	}
}

func checkFlags() (pods []int, kubernetes []lab.KubernetesVersion, err error) {
	for part := range strings.SplitSeq(*only, ",") {
		if !slices.Contains(strings.Split(allParts, ","), part) {
			return nil, nil, fmt.Errorf("-only %q: want some of %s", part, allParts)
		}
	}
	for size := range strings.SplitSeq(*sizes, ",") {
		n, err := strconv.Atoi(size)
		if err != nil || n < 3000 || n > 180_000 {
			return nil, nil, fmt.Errorf("-pods %q: want a number from 3000 to 180000", size)
		}
		pods = append(pods, n)
	}
	for version := range strings.SplitSeq(*versions, ",") {
		v := lab.KubernetesVersion(version)
		if v != lab.Kubernetes134 && v != lab.Kubernetes133 {
			return nil, nil, fmt.Errorf("-kubernetes %q: want %s or %s", v, lab.Kubernetes134, lab.Kubernetes133)
		}
		kubernetes = append(kubernetes, v)
	}
	if *starts < 1 || *rounds < 1 || *churnFor < time.Second {
		return nil, nil, fmt.Errorf("-starts %d, -rounds %d, -churn %s: want at least 1, 1 and 1s", *starts, *rounds, *churnFor)
	}
	return pods, kubernetes, nil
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

// bench is a cluster of one size.
type bench struct {
	*lab.Cluster
	pods int
}

type part struct {
	name string
	run  func(*bench, context.Context) error
}

func run(ctx context.Context, version lab.KubernetesVersion, pods int, parts []part) error {
	if parts = slices.DeleteFunc(parts, func(p part) bool { return !wanted(p.name) }); len(parts) == 0 {
		return nil
	}
	fmt.Printf("\n== Kubernetes %s, %d pods of %d bytes ==\n", version, pods, synth.Workload(0).Pod(0, "workload-0-0").Size())
	cluster, err := lab.Start(ctx, lab.Options{Kubernetes: version, Preload: synth.Preload(pods)})
	if err != nil {
		return err
	}
	b := &bench{cluster, pods}
	for _, p := range parts {
		if err := p.run(b, ctx); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return cluster.Stop()
}

// variant is a Corefile to compare. The first is the baseline.
type variant struct {
	name     string
	corefile lab.Corefile
}

var variants = []variant{
	{"stock", lab.Corefile{}},
	{"podptr", lab.Corefile{Podptr: "podptr { startup_timeout 5m }"}}, // so that ready means synced
	{"verified", lab.Corefile{Kubernetes: "pods verified"}},
}

// quantile sorts values.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1)+0.5)]
}

// report prints each variant's median and range, and the median of its ratios to the baseline's
// sample of the same round, which cancels slow drift of the machine.
func report(title string, samples [][]float64) {
	fmt.Println(title)
	for i, values := range samples {
		ratios := make([]float64, len(values))
		for round, v := range values {
			ratios[round] = v / samples[0][round]
		}
		values = slices.Clone(values)
		fmt.Printf("  %-9s %9.1f  (%.1f to %.1f)  %.3f of stock\n",
			variants[i].name, quantile(values, 0.5), quantile(values, 0), quantile(values, 1), quantile(ratios, 0.5))
	}
}
