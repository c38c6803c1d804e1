package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/retry"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

const (
	// A running command changes its lock's value every lockRenewal. One that stays the same for
	// lockExpiry was left by a killed command. No two machines' clocks are compared.
	lockRenewal = 2 * time.Second
	lockExpiry  = 15 * time.Second
)

var errLockLost = errors.New("another command or a controller has taken this command's lock")

// A lock keeps two commands from changing cluster DNS at once. It is a label on the original Deployment,
// since patching those is all that a user who may only uninstall can write. An annotation would
// count as a new generation, and be copied to the ReplicaSet. A standalone has it on its Service,
// which a first install creates with the label, so that the lock comes before all other objects.
type lock struct {
	site
	get    func(context.Context) (metav1.Object, error)
	patch  func(context.Context, mergePatch) error
	prefix string // of this command's values: "COMMAND.RANDOM."

	renewals atomic.Int64

	// These are for a first install.
	service *corev1.Service // as it was when the lock was taken
	created bool            // by this command, as far as can be told
}

// withLock runs do while it holds the lock on s.
func (c site) withLock(ctx context.Context, s *clusterdns.Objects, command string, do func(*lock) error) error {
	l := &lock{site: c, prefix: command + "." + rand.String(8) + "."}
	if s.Standalone() {
		bind(l, c.services(), clusterdns.StandaloneName)
	} else {
		bind(l, c.deployments(), cmp.Or(s.Original, s.Deployment).Name)
	}
	defer l.release(ctx) // even a write that failed may have taken the lock
	if s.Service == nil {
		if err := l.createService(ctx); err != nil {
			return err
		}
	}
	if err := l.acquire(ctx); err != nil {
		return err
	}
	// A rollback runs on after ctx has ended.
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

// createService fails, and leaves the Service alone, if another first install has made it since this one looked.
func (l *lock) createService(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return await(ctx, func() (err error) {
		if l.service, err = l.services().Get(ctx, clusterdns.StandaloneName, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			if err = l.site.createService(ctx, map[string]string{clusterdns.LabelLock: *l.nextValue()}); err == nil {
				l.service, err = l.services().Get(ctx, clusterdns.StandaloneName, metav1.GetOptions{})
			}
		}
		if l.created = err == nil && l.holds(l.service.Labels[clusterdns.LabelLock]); err == nil && !l.created {
			return poll.Permanent(errors.New("another install has just made the standalone's Service; try again when it has finished"))
		}
		return err
	})
}

// patchable is the part of a typed client that a lock needs.
type patchable[T metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// bind makes l a label on the named object.
func bind[T metav1.Object](l *lock, api patchable[T], name string) {
	l.get = func(ctx context.Context) (metav1.Object, error) {
		return kube.Read(ctx, "read the lock on "+l.namespace+"/"+name, func() (T, error) { return api.Get(ctx, name, metav1.GetOptions{}) })
	}
	l.patch = func(ctx context.Context, p mergePatch) error {
		_, err := api.Patch(ctx, name, types.MergePatchType, p.bytes(), metav1.PatchOptions{})
		return err
	}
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
				l.logf("Waiting up to %s to see whether an earlier %s is still running", lockExpiry, command)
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

// check is like renew, but writes nothing.
func (l *lock) check(ctx context.Context) error {
	object, err := l.get(ctx)
	if err != nil {
		return err
	}
	return l.mustHold(object.GetLabels()[clusterdns.LabelLock])
}

func (l *lock) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*lockRenewal)
	defer cancel()
	// A lock that stays only delays the next command.
	_ = poll.Until(ctx, pollInterval, func(ctx context.Context) error { return ignoreNotFound(l.set(ctx, nil, l.mustHold)) })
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
		object, err := l.get(ctx)
		if err != nil {
			return err
		}
		if err := allowed(object.GetLabels()[clusterdns.LabelLock]); err != nil {
			return err
		}
		return l.patch(ctx, mergePatch{
			Metadata: metadataPatch{ResourceVersion: object.GetResourceVersion(), Labels: map[string]*string{clusterdns.LabelLock: value}},
		})
	})
}
