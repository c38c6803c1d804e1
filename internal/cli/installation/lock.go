package installation

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/retry"

	"github.com/podptr/podptr/internal/poll"
)

const (
	// A running command changes its lock's value every lockRenewal. One that stays the same for
	// lockExpiry was left by a killed command. No two machines' clocks are compared.
	lockRenewal = 2 * time.Second
	lockExpiry  = 15 * time.Second
)

var errLockLost = errors.New("another command or a controller has taken this command's lock")

// A lock keeps two commands from changing cluster DNS at once. It is a label on a Deployment,
// since patching those is all that a user who may only uninstall can write. An annotation would
// count as a new generation, and be copied to the ReplicaSet.
type lock struct {
	*Cluster
	deployment string
	prefix     string // of this command's values: "COMMAND.RANDOM."

	renewals atomic.Int64
}

// withLock runs do while it holds the lock on deployment.
func (c *Cluster) withLock(ctx context.Context, deployment, command string, do func(*lock) error) error {
	l := &lock{Cluster: c, deployment: deployment, prefix: command + "." + rand.String(8) + "."}
	defer l.release(ctx) // even a write that failed may have taken the lock
	if err := l.acquire(ctx); err != nil {
		return err
	}
	// An undo runs on after ctx has ended.
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for {
			select {
			case <-time.After(lockRenewal):
				_ = l.renew(renewing) // each write renews too, and reports a failure
			case <-renewing.Done():
				return
			}
		}
	})
	defer renewer.Wait()
	defer stop()
	return do(l)
}

func (l *lock) acquire(ctx context.Context) error {
	var seen string
	var since time.Time
	return await(ctx, func() error {
		return l.set(ctx, l.nextValue(), func(current string) error {
			command, _, _ := strings.Cut(current, ".")
			switch {
			case current == "" || l.holds(current):
				return nil
			case seen == "":
				seen, since = current, time.Now()
				l.Logf("Waiting up to %s to see whether an earlier %s is still running", lockExpiry, command)
			case current != seen:
				return poll.Permanent(fmt.Errorf("another command (%s) is changing cluster DNS; try again when it has finished", command))
			case time.Since(since) >= lockExpiry:
				return nil
			}
			return fmt.Errorf("an earlier %s has left its lock, which takes %s to expire", command, lockExpiry)
		})
	})
}

// renew fails with errLockLost if the lock has gone, as it can while a command is suspended.
func (l *lock) renew(ctx context.Context) error { return l.set(ctx, l.nextValue(), l.mustHold) }

func (l *lock) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*lockRenewal)
	defer cancel()
	// A lock that stays only delays the next command.
	_ = poll.Until(ctx, pollInterval, func(ctx context.Context) error { return l.set(ctx, nil, l.mustHold) })
}

func (l *lock) holds(value string) bool { return strings.HasPrefix(value, l.prefix) }

func (l *lock) mustHold(current string) error {
	if !l.holds(current) {
		return poll.Permanent(errLockLost)
	}
	return nil
}

func (l *lock) nextValue() *string { return new(l.prefix + strconv.FormatInt(l.renewals.Add(1), 10)) }

// set writes value, or removes the label if that is nil, provided that allowed accepts the present value.
func (l *lock) set(ctx context.Context, value *string, allowed func(current string) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		d, err := l.deployments().Get(ctx, l.deployment, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := allowed(d.Labels[labelLock]); err != nil {
			return err
		}
		return l.patch(ctx, l.deployment, deploymentPatch{
			Metadata: metadataPatch{ResourceVersion: d.ResourceVersion, Labels: map[string]*string{labelLock: value}},
		})
	})
}
