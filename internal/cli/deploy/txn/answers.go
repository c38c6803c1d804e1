package txn

import (
	"context"
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// awaitAnswers waits until each replica, which runs the Corefile f, does its job.
func (j *Journal) awaitAnswers(ctx context.Context, f *corefile.File, list ...clusterdns.Replica) error {
	for _, r := range list {
		err := j.await(ctx, func(now *clusterdns.Objects) error {
			if err := r.CheckAnswer(ctx, j.Dial, now.Service, f); err != nil || !f.HasPodptr() || f.MetricsPort() == 0 {
				return err
			}
			m, err := r.Metrics(ctx, j.Dial, f)
			if err == nil && !m.Synced {
				return fmt.Errorf("podptr in pod %s has not synced with the API server", r.Pod.Name)
			}
			return err
		})
		if err != nil {
			return err
		}
		j.logf("  %s answers", r.Pod.Name)
	}
	return nil
}
