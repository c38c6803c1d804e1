package podindex

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// monitor tells a status how each request went. Only the transport sees them all: client-go
// retries some failures in silence and turns others into an empty watch.
type monitor struct {
	next   http.RoundTripper
	status *status
}

// refusal is an HTTP status other than success.
type refusal int

func (r refusal) Error() string { return "the server answered " + http.StatusText(int(r)) }

func (m *monitor) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := m.next.RoundTrip(req)
	if err != nil {
		if req.Context().Err() == nil {
			m.status.fail(err)
		}
		return nil, err
	}
	query := req.URL.Query()
	switch code := resp.StatusCode; {
	case code == http.StatusOK && query.Get("watch") == "true":
		m.status.markWatching()
		resp.Body = &stream{ReadCloser: resp.Body, ctx: req.Context(), status: m.status}
	case code == http.StatusOK, code == http.StatusGone:
	case query.Has("sendInitialEvents") && (code == http.StatusUnprocessableEntity || code == http.StatusBadRequest):
		// The server cannot stream lists, and the reflector asks for pages next.
	default:
		m.status.fail(refusal(code))
	}
	return resp, nil
}

// stream is the body of a watch. It reports a lost connection at once, rather than when the next call fails.
type stream struct {
	io.ReadCloser
	ctx    context.Context
	status *status
	closed atomic.Bool
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !s.closed.Load() && s.ctx.Err() == nil {
		s.status.fail(err)
	}
	return n, err
}

func (s *stream) Close() error {
	s.closed.Store(true)
	return s.ReadCloser.Close()
}
