package podindex

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// attempt is one watch request, which is cut off if it stays silent.
type attempt struct {
	watch.Interface
	ctx     context.Context
	cancel  context.CancelCauseFunc
	silence *time.Timer
}

// cancelKey is the context key of an attempt's cancel function, with which the monitor reports a lost connection.
type cancelKey struct{}

func (f *follower) open(ctx context.Context) (*attempt, error) {
	lifetime := watchLifetime
	if f.wasSilent {
		lifetime = probeLifetime
	}
	opts := metav1.ListOptions{Watch: true, ResourceVersion: f.version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(lifetime.Seconds()))}

	a := &attempt{}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.silence = time.AfterFunc(time.Until(f.silentAt), func() { a.cancel(errSilent) })
	var err error
	if a.Interface, err = f.request(opts).Watch(context.WithValue(a.ctx, cancelKey{}, a.cancel)); err != nil {
		err = a.failure(err)
		a.close()
		return nil, err
	}
	return a, nil
}

// failure returns why the attempt was cut off, or else err.
func (a *attempt) failure(err error) error { return cmp.Or(context.Cause(a.ctx), err) }

func (a *attempt) close() {
	a.silence.Stop()
	a.cancel(nil)
	if a.Interface != nil {
		a.Stop()
	}
}
