package podindex

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// probation is how long a watch must stay open to count as working. A broken proxy or a
	// server that is starting answers 200 and then ends the watch.
	probation = time.Second
	// maxSilence is how long a watch may bring nothing. Servers send a bookmark about every minute.
	maxSilence = 3 * time.Minute
	// watchLifetime is below maxSilence because a server with no news may send only one bookmark a watch.
	watchLifetime = 150 * time.Second
	// probeLifetime is that of the watch after a silence. A server sends a bookmark before it ends
	// a watch, so this one soon shows whether anything gets through.
	probeLifetime = 5 * time.Second
)

var (
	errSilent     = errors.New("nothing has arrived for " + maxSilence.String())
	errEndedEarly = errors.New("the watch ended at once")
)

// follower is the watch that an informer sees. Behind it, one watch on the server follows another,
// each from the last version seen, and their fate decides the resource's health. Left to itself, an
// informer answers most failures with a list of everything, and tells nobody.
type follower struct {
	*source
	events chan watch.Event
	stop   context.CancelFunc

	version   string    // the last resource version seen
	silentAt  time.Time // when the silence will have lasted too long
	wasSilent bool      // nothing has arrived since a silence
}

func (f *follower) ResultChan() <-chan watch.Event { return f.events }
func (f *follower) Stop()                          { f.stop() }

// watch is called after each list, with that list's resource version.
func (s *source) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	ctx, stop := context.WithCancel(ctx)
	f := &follower{source: s, events: make(chan watch.Event), stop: stop, version: opts.ResourceVersion}
	f.restartSilence()
	go func() {
		defer close(f.events)
		if err := f.follow(ctx); ctx.Err() == nil {
			s.status.fail(err)
			f.send(ctx, watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus})
		}
	}()
	return f, nil
}

// follow relays events until the informer must list again.
func (f *follower) follow(ctx context.Context) error {
	f.awaitIndexed(ctx)
	for ctx.Err() == nil {
		began := time.Now()
		current, err := f.open(ctx)
		if err == nil {
			err = f.relayChanges(ctx, current)
			current.close()
		}
		switch {
		case ctx.Err() != nil || expired(err):
			return err
		case err != nil:
			f.status.fail(err)
			f.wasSilent = f.wasSilent || errors.Is(err, errSilent)
			f.restartSilence()
		}
		if time.Since(began) < probation {
			pause(ctx)
		}
	}
	return ctx.Err()
}

// awaitIndexed returns once the index has the list that the informer has just received.
func (f *follower) awaitIndexed(ctx context.Context) {
	marker := f.example.DeepCopyObject().(object)
	marker.SetResourceVersion(f.version)
	f.send(ctx, watch.Event{Type: watch.Deleted, Object: marker})
	select {
	case <-f.marked:
	case <-ctx.Done():
	}
}

// relayChanges relays one watch to its end, and returns nil if that was an orderly one.
func (f *follower) relayChanges(ctx context.Context, a *attempt) error {
	onProbation := time.NewTimer(probation)
	defer onProbation.Stop()
	for lasted := false; ; {
		// After a failure, it takes more than a 200 to be believed.
		f.status.markWatching(lasted && !f.wasSilent)
		select {
		case <-onProbation.C:
			lasted = true
		case event, open := <-a.ResultChan():
			if open {
				if err := f.relay(ctx, a, event); err != nil {
					return err
				}
				continue
			}
			if !lasted {
				return a.failure(errEndedEarly)
			}
			if f.wasSilent && a.failure(nil) == nil { // a server without a watch cache sends no bookmarks
				f.wasSilent = false
			}
			return a.failure(nil)
		}
	}
}

func (f *follower) relay(ctx context.Context, a *attempt, event watch.Event) error {
	obj, ok := event.Object.(object)
	if event.Type == watch.Error || !ok {
		return a.failure(apierrors.FromObject(event.Object))
	}
	f.version, f.wasSilent = obj.GetResourceVersion(), false
	f.restartSilence()
	a.silence.Reset(maxSilence)
	f.send(ctx, event)
	return nil
}

func (f *follower) send(ctx context.Context, event watch.Event) {
	select {
	case f.events <- event:
	case <-ctx.Done():
	}
}

func (f *follower) restartSilence() { f.silentAt = time.Now().Add(maxSilence) }

// expired reports whether err says that a watch cannot be resumed from its version.
func expired(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}
