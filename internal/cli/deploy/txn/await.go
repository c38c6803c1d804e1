package txn

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/kube/poll"
)

const pollInterval = 500 * time.Millisecond

// await polls check until it passes, or until the API server refuses one of its requests for good.
func await(ctx context.Context, check func() error) error {
	return poll.Until(ctx, pollInterval, func(context.Context) error {
		err := check()
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) {
			return poll.Permanent(err)
		}
		return err
	})
}
