package podindex

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// settleTime is how long an outage must keep a new cause before that is logged too.
// An API server that is starting refuses, forbids and throttles in quick succession.
const settleTime = 10 * time.Second

// health folds the status of each resource into the index's, and logs an outage once.
type health struct {
	log     Logger
	server  string
	changed func()

	synced, healthy atomic.Bool

	// mu guards the rest, and every status.
	mu       sync.Mutex
	statuses []*status
	logged   map[cause]bool // during this outage
}

// cause groups the failures that have one remedy.
type cause int

const (
	none cause = iota
	unreachable
	unauthorized
	forbidden
)

// status is the state of one resource's list and watch.
type status struct {
	health   *health
	resource string

	listed, watching bool
	cause            cause
	since            time.Time // when cause last changed
}

func newHealth(log Logger, server string, changed func()) *health {
	return &health{log: log, server: server, changed: changed, logged: map[cause]bool{}}
}

func (h *health) track(resource string) *status {
	s := &status{health: h, resource: resource}
	h.statuses = append(h.statuses, s)
	return s
}

// update applies a change to one status.
func (h *health) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()

	healthy := true
	for _, s := range h.statuses {
		healthy = healthy && s.listed && s.watching
	}
	if h.healthy.Swap(healthy) == healthy {
		return
	}
	h.changed()
	switch {
	case !healthy:
		return
	case h.synced.Swap(true):
		h.log.Infof("Watching pods and Services again")
	default:
		h.log.Infof("Synced pods and Services from %s", h.server)
	}
	clear(h.logged)
}

func (s *status) markListed() { s.health.update(func() { s.listed = true }) }

// markWatching ends a failure. A good list does not: an index that nothing updates is not healthy.
func (s *status) markWatching() { s.health.update(func() { s.watching, s.cause = true, none }) }

func (s *status) failing() bool {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	return s.cause != none
}

func (s *status) fail(err error) {
	c := unreachable
	if errors.Is(err, refusal(http.StatusForbidden)) {
		c = forbidden
	} else if errors.Is(err, refusal(http.StatusUnauthorized)) {
		c = unauthorized
	}
	h := s.health
	h.update(func() {
		if s.cause != c {
			s.watching, s.cause, s.since = false, c, time.Now()
		}
		if len(h.logged) == 0 || !h.logged[c] && time.Since(s.since) >= settleTime {
			h.logged[c] = true
			h.warn(s.resource, c, err)
		}
	})
}

func (h *health) warn(resource string, c cause, err error) {
	meanwhile := "every query is passed on"
	if h.synced.Load() {
		meanwhile = "the last known members are served and no query waits"
	}
	remedy := "check that the API server is up and can be reached from here"
	switch c {
	case forbidden:
		remedy = "grant list and watch on pods and services in the ClusterRole that CoreDNS runs with (usually system:coredns)"
	case unauthorized:
		remedy = "renew the service account token or the credentials in the kubeconfig"
	}
	h.log.Warningf("Cannot watch %s at %s: %v. To fix this, %s. Until then %s", resource, h.server, err, remedy, meanwhile)
}
