package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// livingServer is one variant, from its start to its end.
type livingServer struct {
	variant
	*lab.CoreDNS
	load *lab.Process // asks throughout
}

// lives are those of the variants in one round. They run side by side, and so meet the same outage.
type lives struct {
	*bench
	queries string // a file for dnsperf
	limit   string // GOMEMLIMIT
	servers []*livingServer
}

var phases = []struct {
	name, title string
	run         func(*lives, context.Context) error
}{
	{"start", "the start", (*lives).start},
	{"reloads", "three reloads", (*lives).reload},
	{"relist", "a relist after an outage", (*lives).relist},
}

func (b *bench) life(ctx context.Context) error {
	for limit := range strings.SplitSeq(*gomemlimits, ",") {
		if _, err := b.compareLives(ctx, variants(), limit); err != nil {
			return err
		}
	}
	return nil
}

// compareLives reports the most memory that each server has had by the end of each phase.
// It returns the second server's last peak as a share of the first's.
func (b *bench) compareLives(ctx context.Context, compared []variant, limit string) (ratio float64, err error) {
	queries, err := b.allQueries()
	if err != nil {
		return 0, err
	}
	if limit == "rule" {
		limit = fmt.Sprint(deploy.MemoryFor(int64(b.pods)), "MiB")
	}
	var peaks [][][]float64 // by phase, variant and round
	for range phases {
		peaks = append(peaks, make([][]float64, len(compared)))
	}
	for round := range *starts {
		l := &lives{bench: b, queries: queries, limit: limit}
		for _, v := range compared {
			l.servers = append(l.servers, &livingServer{variant: v})
		}
		for p, phase := range phases {
			if err := phase.run(l, ctx); err != nil {
				return 0, fmt.Errorf("%s: %w", phase.title, err)
			}
			for i, s := range l.servers {
				peak, err := l.peakRSS(ctx, s, phase.name)
				if err != nil {
					return 0, fmt.Errorf("%s after %s: %w", s.name, phase.title, err)
				}
				peaks[p][i] = append(peaks[p][i], peak)
				log.Printf("life %d: %s has had %.1f MiB after %s", round+1, s.name, peak, phase.title)
			}
		}
		for _, s := range l.servers {
			s.load.Kill()
			s.Kill()
		}
	}
	for p, phase := range phases {
		report(fmt.Sprintf("peak RSS after %s, MiB, with GOMEMLIMIT=%s", phase.title, limit), compared, peaks[p])
	}
	last := peaks[len(phases)-1]
	return quantile(last[1], 0.5) / quantile(last[0], 0.5), nil
}

func (l *lives) start(ctx context.Context) (err error) {
	for _, s := range l.servers {
		if s.corefile, err = withPprof(s.corefile); err != nil {
			return err
		}
		load := exec.Command("dnsperf", "-s", s.corefile.Addr, "-d", l.queries, "-Q", "1000", "-l", "86400")
		if s.load, err = lab.Spawn("load-"+s.name, load); err != nil {
			return err
		}
		if env := "GOMEMLIMIT=" + l.limit; s.name == "direct" {
			s.CoreDNS, err = startDirect(ctx, s.corefile, env)
		} else {
			s.CoreDNS, err = l.StartDNSProgram(ctx, s.program, s.name, s.corefile, env)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lives) reload(ctx context.Context) error {
	for _, s := range l.servers {
		for done := range 3 {
			if err := s.Signal(syscall.SIGUSR1); err != nil {
				return err
			}
			if err := s.Await(ctx, 5*time.Minute, func(context.Context) error {
				if strings.Count(s.Output(), probe.ReloadComplete) == done {
					return errors.New("it has not reloaded")
				}
				return nil
			}); err != nil {
				return err
			}
			if err := probe.AwaitReady(ctx, s.CoreDNS); err != nil {
				return err
			}
		}
	}
	return nil
}

// relist makes a Service while the API server is down, and discards the store's history. A server
// that shows the Service has therefore listed again.
func (l *lives) relist(ctx context.Context) error {
	const namespace, publishedAddr, unpublishedAddr = "default", "10.251.0.1", "10.251.0.2"
	svc := fixture.Headless(namespace, "outage")
	published := fixture.Member(namespace, svc.Name, "published", publishedAddr)
	unpublished := fixture.Member(namespace, svc.Name, "unpublished", unpublishedAddr) // only podptr can name it
	name := svc.Name + "." + namespace + ".svc.cluster.local."
	objects := []synth.Object{svc, published, unpublished, synth.Slice(svc, published)}

	l.APIServerProcess().Kill()
	if err := errors.Join(synth.Put(ctx, l.Store, objects...), synth.Compact(ctx, l.Store), l.StartAPIServer(ctx)); err != nil {
		return err
	}
	for _, s := range l.servers {
		client := probe.Client{Server: s.Addr}
		if err := s.Await(ctx, 10*time.Minute, func(context.Context) error {
			if err := client.Expect(probe.A(name), publishedAddr); err != nil || s.name == "without" || s.name == "verified" {
				return err
			}
			return client.Expect(probe.PTR(unpublishedAddr), "unpublished."+name)
		}); err != nil {
			return err
		}
	}
	return synth.Delete(ctx, l.Store, objects...) // or the next servers would have them from the start
}

// peakRSS first loads the server in full, so that its heap grows as far as the collector lets it.
func (l *lives) peakRSS(ctx context.Context, s *livingServer, phase string) (float64, error) {
	if _, _, err := dnsperf(ctx, s.CoreDNS, l.queries, 3); err != nil {
		return 0, err
	}
	select {
	case <-s.load.Done():
		return 0, fmt.Errorf("its steady queries have stopped: see %s", s.load.Log)
	default:
	}
	_, peak, err := probe.RSS(s.CoreDNS)
	if err != nil || !*profile {
		return peak, err
	}
	heap, err := probe.Get(s.CoreDNS, "6053", "/debug/pprof/heap")
	file := fmt.Sprintf("%s-%s-%s-%d-%s.heap", s.name, phase, l.name, l.pods, l.kubernetes)
	return peak, errors.Join(err, os.WriteFile(filepath.Join(lab.LogDir(), file), []byte(heap), 0o600))
}
