package main

import (
	"context"
	"time"

	"github.com/podptr/podptr/e2e/probe"
)

// peakRSS starts each server afresh, since memory peaks during the first list.
func (b *bench) peakRSS(ctx context.Context) error {
	peaks, seconds := make([][]float64, len(variants)), make([][]float64, len(variants))
	for round := -1; round < *starts; round++ { // the first waits out the API server's own start
		for i, v := range variants {
			start := time.Now()
			d, err := b.StartDNS(ctx, v.name, v.corefile)
			if err != nil {
				return err
			}
			took := time.Since(start)
			time.Sleep(time.Second)
			_, peak, err := probe.RSS(d)
			if d.Kill(); err != nil {
				return err
			}
			if round >= 0 {
				peaks[i], seconds[i] = append(peaks[i], peak), append(seconds[i], took.Seconds())
			}
		}
	}
	report("peak RSS, MiB", peaks)
	report("seconds until ready", seconds)
	return nil
}
