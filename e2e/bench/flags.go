package main

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/synth"
)

const (
	allParts    = "micro,joins,start,life,cpu,standalones,held,wake,churn,install,commands,direct"
	allClusters = "typical,annotated,labelled,heavy"
	allVersions = string(lab.Kubernetes134 + "," + lab.Kubernetes133)
)

var (
	only     = flag.String("only", allParts, "the parts to run; rss is another name for life")
	clusters = flag.String("clusters", allClusters, "typical: a tenth of the pods are members; "+
		"annotated: 15,000 such pods, each with its network's annotation and one of 4 KiB; labelled: 15,000 members with 20 labels each; "+
		"heavy: 250 pods of 400 KiB, on an API server that cannot stream lists. All but the first run only life")
	other       = flag.String("other", "", "the absolute path of another build of CoreDNS with podptr, such as an earlier release's, to compare in start, life, cpu and held")
	sizes       = flag.String("pods", "15000,3000,50000,150000", "sizes of the typical cluster, from 3000 to 180000; churn runs on the first")
	versions    = flag.String("kubernetes", allVersions, "API servers of the typical cluster; all but the first run only start and life")
	starts      = flag.Int("starts", 3, "how many rounds start, life, direct and held have")
	gomemlimits = flag.String("gomemlimit", "rule,off", "values of GOMEMLIMIT, for each of which life runs: off, a size such as 170MiB, or rule for what the sizing rule gives")
	rounds      = flag.Int("rounds", 15, "how often each server is loaded in cpu and standalones")
	queryKinds  = flag.String("queries", allQueryKinds, "the queries of cpu and standalones; one, two and three are the PTRs of members behind so many Services")
	profile     = flag.Bool("profile", false, "write profiles beside the logs: of the heap after each phase of life, and of the CPU after each load of cpu")
	churnFor    = flag.Duration("churn", 10*time.Minute, "how long churn lasts")
)

func listed(list, item string) bool { return slices.Contains(strings.Split(list, ","), item) }

func wanted(part string) bool { return listed(*only, part) || part == "life" && listed(*only, "rss") }

// checkFlags returns the setups that the flags ask for.
func checkFlags() ([]setup, error) {
	for _, f := range []struct{ name, given, allowed string }{
		{"only", *only, allParts + ",rss"}, {"clusters", *clusters, allClusters}, {"kubernetes", *versions, allVersions},
		{"queries", *queryKinds, allQueryKinds},
	} {
		for item := range strings.SplitSeq(f.given, ",") {
			if !listed(f.allowed, item) {
				return nil, fmt.Errorf("-%s %q: want some of %s", f.name, item, f.allowed)
			}
		}
	}
	if *starts < 1 || *rounds < 1 || *churnFor < time.Second {
		return nil, fmt.Errorf("-starts %d, -rounds %d, -churn %s: want at least 1, 1 and 1s", *starts, *rounds, *churnFor)
	}
	for limit := range strings.SplitSeq(*gomemlimits, ",") {
		if !regexp.MustCompile(`^(off|rule|\d+[KMG]iB)$`).MatchString(limit) {
			return nil, fmt.Errorf("-gomemlimit %q: want off, rule, or a size such as 170MiB", limit)
		}
	}
	if err := checkOther(); err != nil {
		return nil, err
	}
	setups, err := typicalSetups()
	if err != nil {
		return nil, err
	}
	setups = append(setups,
		directSetup(),
		commandsSetup(),
		setup{name: "annotated", kubernetes: lab.Kubernetes134, pods: synth.AnnotatedPods, preload: synth.PreloadAnnotated, parts: wantedOf("life")},
		setup{name: "labelled", kubernetes: lab.Kubernetes134, pods: synth.LabelledPods, preload: synth.PreloadLabelled, parts: wantedOf("life")},
		setup{name: "heavy", kubernetes: lab.Kubernetes133, pods: synth.HeavyPods, preload: synth.PreloadHeavy, parts: wantedOf("life")})
	setups = slices.DeleteFunc(setups, func(s setup) bool { return !listed(*clusters, s.name) || len(s.parts) == 0 })
	if len(setups) == 0 && !wanted("micro") && !wanted("joins") {
		return nil, fmt.Errorf("-only %s: no such part runs on -clusters %s", *only, *clusters)
	}
	return setups, nil
}

func checkOther() error {
	if *other == "" {
		return nil
	}
	if !filepath.IsAbs(*other) { // make runs the benchmark in another directory
		return fmt.Errorf("-other %q: want an absolute path", *other)
	}
	if _, err := exec.LookPath(*other); err != nil {
		return fmt.Errorf("-other: %w", err)
	}
	return nil
}

func typicalSetups() (setups []setup, err error) {
	for i, version := range strings.Split(*versions, ",") {
		for j, size := range strings.Split(*sizes, ",") {
			pods, err := strconv.Atoi(size)
			if err != nil || pods < 3000 || pods > 180_000 {
				return nil, fmt.Errorf("-pods %q: want a number from 3000 to 180000", size)
			}
			parts := []string{"start", "life"}
			if i == 0 {
				parts = append(parts, "cpu", "standalones", "held", "wake")
			}
			if i == 0 && j == 0 {
				parts = append(parts, "churn")
			}
			setups = append(setups, setup{name: "typical", kubernetes: lab.KubernetesVersion(version), pods: pods, preload: synth.Preload(pods), parts: wantedOf(parts...)})
		}
	}
	return setups, nil
}

func wantedOf(parts ...string) []string {
	return slices.DeleteFunc(parts, func(part string) bool { return !wanted(part) })
}
