package kube

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// retryPauses are the waits between the tries of a read. They outlast the restart of one API server among several.
var retryPauses = []time.Duration{200 * time.Millisecond, 600 * time.Millisecond, 1800 * time.Millisecond}

// A ReadError says which read has failed. apierrors.IsNotFound and its like see through it.
type ReadError struct {
	// What continues "cannot ", as in "list the pods of Service kube-system/kube-dns".
	What string
	Err  error
}

func (e *ReadError) Error() string { return "cannot " + e.What + ": " + e.Err.Error() }

func (e *ReadError) Unwrap() error { return e.Err }

// Read makes a request that changes nothing. NotFound and Forbidden are the API server's answers. After
// any other failure, Read tries again. Its error is a [*ReadError].
func Read[T any](ctx context.Context, what string, request func() (T, error)) (T, error) {
	var none T
	for try := 0; ctx.Err() == nil; try++ {
		result, err := request()
		if err == nil {
			return result, nil
		}
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || try == len(retryPauses) {
			return none, &ReadError{what, err}
		}
		select {
		case <-time.After(retryPauses[try]):
		case <-ctx.Done():
			return none, &ReadError{what, fmt.Errorf("%w: %w", context.Cause(ctx), err)}
		}
	}
	return none, &ReadError{what, context.Cause(ctx)}
}
