package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// turnSeconds is short, so that a change in the machine's other load meets all servers alike.
const turnSeconds = 0.5

// queryCost compares the CPU that cluster DNS needs for each kind of query.
func (b *bench) queryCost(ctx context.Context) error {
	compared := variants()
	servers, stop, err := b.startAll(ctx, compared)
	if err != nil {
		return err
	}
	defer stop()
	for i, d := range servers {
		// An answer that left out the other Services' names would be cheap, and wrong.
		if err := errors.Join(expectMember(d, 0), expectNames(d, 10), expectNames(d, 20)); err != nil {
			return fmt.Errorf("%s: %w", compared[i].name, err)
		}
	}
	return b.compareLoads(ctx, compared, servers)
}

// compareLoads loads all servers in turn, in short rounds, so that each sees the same machine. Any flags go to dnsperf.
func (b *bench) compareLoads(ctx context.Context, compared []variant, servers []*lab.CoreDNS, flags ...string) error {
	for _, load := range b.loads() {
		if !listed(*queryKinds, load.name) {
			continue
		}
		file, err := shuffledFile(load.queries)
		if err != nil {
			return err
		}
		cpu, qps := make([][]float64, len(servers)), make([][]float64, len(servers))
		for round := -1; round < *rounds; round++ { // round -1 only fills the caches
			for _, i := range rand.Perm(len(servers)) {
				micros, rate, err := dnsperf(ctx, servers[i], file, turnSeconds, flags...)
				if err != nil {
					return fmt.Errorf("%s: %w", compared[i].name, err)
				}
				if round >= 0 {
					cpu[i], qps[i] = append(cpu[i], micros), append(qps[i], rate)
				}
			}
		}
		report(load.title+": server CPU per query, µs", compared, cpu)
		report(load.title+": queries a second", compared, qps)
		for i, d := range servers {
			if err := writeProfile(ctx, d, fmt.Sprint(compared[i].name, "-", load.name, "-", b.pods, ".prof"), file, flags); err != nil {
				return err
			}
		}
	}
	return nil
}

// startAll starts a server for each variant.
func (b *bench) startAll(ctx context.Context, compared []variant) (servers []*lab.CoreDNS, stop func(), err error) {
	stop = func() {
		for _, d := range servers {
			d.Kill()
		}
	}
	for _, v := range compared {
		d, err := b.startWithPprof(ctx, v)
		if err != nil {
			stop()
			return nil, nil, err
		}
		servers = append(servers, d)
	}
	return servers, stop, nil
}

func (b *bench) startWithPprof(ctx context.Context, v variant) (*lab.CoreDNS, error) {
	corefile, err := withPprof(v.corefile)
	if err != nil {
		return nil, err
	}
	return b.StartDNSProgram(ctx, v.program, v.name, corefile)
}

// withPprof gives corefile an address of its own, and serves profiles there.
func withPprof(corefile lab.Corefile) (_ lab.Corefile, err error) {
	corefile.Addr, err = lab.NewAddress(lab.IPv4)
	corefile.Podptr += probe.Pprof(corefile.Addr)
	return corefile, err
}

// shuffledFile writes queries in a new order, as input for dnsperf.
func shuffledFile(queries []string) (path string, err error) {
	rand.Shuffle(len(queries), func(i, j int) { queries[i], queries[j] = queries[j], queries[i] })
	path = filepath.Join(os.TempDir(), "queries")
	return path, os.WriteFile(path, []byte(strings.Join(queries, "\n")+"\n"), 0o600)
}

func writeProfile(ctx context.Context, d *lab.CoreDNS, name, queries string, flags []string) error {
	if !*profile {
		return nil
	}
	var load errgroup.Group
	load.Go(func() error {
		_, _, err := dnsperf(ctx, d, queries, 5, flags...)
		return err
	})
	data, err := probe.Get(d, "6053", "/debug/pprof/profile?seconds=5")
	return errors.Join(err, load.Wait(), os.WriteFile(filepath.Join(lab.LogDir(), name), []byte(data), 0o600))
}

func expectMember(d *lab.CoreDNS, w synth.Workload) error {
	return probe.Client{Server: d.Addr}.Expect(probe.PTR(w.Addr(0)), memberName(w, w.PodName(0)))
}

// expectNames expects a name from each of the workload's Services.
func expectNames(d *lab.CoreDNS, w synth.Workload) error {
	names, err := probe.Client{Server: d.Addr}.Ask(probe.PTR(w.Addr(0)))
	if err == nil && len(slices.Compact(slices.Sorted(strings.FieldsSeq(names)))) != w.Services() {
		return fmt.Errorf("want a name from each of %d Services, got %s", w.Services(), names)
	}
	return err
}

func memberName(w synth.Workload, pod string) string {
	return fmt.Sprintf("%s.%s.%s.svc.cluster.local.", pod, w.Name(), w.Namespace())
}

var perfResult = regexp.MustCompile(`(?s)Queries completed:\s+(\d+).*Queries per second:\s+([\d.]+)`)

// dnsperf sends as fast as the server answers.
func dnsperf(ctx context.Context, d *lab.CoreDNS, file string, seconds float64, flags ...string) (cpuMicros, qps float64, err error) {
	before, err := cpuTime(d.Process)
	if err != nil {
		return 0, 0, err
	}
	out, err := lab.Run(ctx, "dnsperf", append(flags, "-s", d.Addr, "-d", file, "-l", fmt.Sprint(seconds), "-q", "100")...)
	if err != nil {
		return 0, 0, err
	}
	after, err := cpuTime(d.Process)
	if err != nil {
		return 0, 0, err
	}
	match := perfResult.FindStringSubmatch(out)
	if match == nil || match[1] == "0" || strings.Contains(out, "SERVFAIL") || strings.Contains(out, "REFUSED") {
		return 0, 0, fmt.Errorf("dnsperf saw failures:\n%s", out)
	}
	completed, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		return 0, 0, err
	}
	qps, err = strconv.ParseFloat(match[2], 64)
	return float64((after - before).Microseconds()) / completed, qps, err
}

// cpuTime returns the user and system time that a process has used. /proc would count only in steps of 10 ms.
func cpuTime(p *lab.Process) (time.Duration, error) {
	clock := int32(^p.Pid()<<3 | 2) //nolint:gosec // what clock_getcpuclockid(3) returns on Linux
	var used unix.Timespec
	err := unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano()), err
}
