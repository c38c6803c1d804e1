package podindex

import (
	"context"
	"errors"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// monitor is the transport of one resource. It reports the failures that client-go would hide, by
// retrying in silence or by ending a watch as if all were well.
type monitor struct {
	next   http.RoundTripper
	status *status
}

// refusal is an HTTP status other than success.
type refusal int32

func (r refusal) Error() string { return "the server answered " + http.StatusText(int(r)) }

// Status lets apimachinery's errors package classify r.
func (r refusal) Status() metav1.Status { return metav1.Status{Code: int32(r)} }

func (m *monitor) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := m.next.RoundTrip(req)
	if err != nil {
		if req.Context().Err() == nil {
			m.status.fail(err)
		}
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		m.status.fail(refusal(resp.StatusCode)) //nolint:gosec // three digits
	} else if cancelWatch, isWatch := req.Context().Value(cancelKey{}).(context.CancelCauseFunc); isWatch {
		resp.Body = &watchBody{ReadCloser: resp.Body, cancel: cancelWatch}
	}
	return resp, nil
}

// watchBody gives a lost connection as the cause of a watch's end.
type watchBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *watchBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		b.cancel(err)
	}
	return n, err
}
