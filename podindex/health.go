package podindex

import (
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	unhealthySince  atomic.Pointer[time.Time] // set before healthy turns false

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
	outdated // the server no longer has the changes that were missed
)

// status is the state of one resource's list and watch.
type status struct {
	health   *health
	resource string

	watching bool // the index has a whole list, and a watch keeps it current
	cause    cause
	since    time.Time // when cause last changed
}

func newHealth(log Logger, server string, changed func()) *health {
	h := &health{log: log, server: server, changed: changed, logged: map[cause]bool{}}
	h.unhealthySince.Store(new(time.Now()))
	return h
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
		healthy = healthy && s.watching
	}
	if h.healthy.Load() == healthy {
		return
	}
	if !healthy {
		h.unhealthySince.Store(new(time.Now()))
	}
	h.healthy.Store(healthy)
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

// markWatching notes an open watch. Only one that has proved to work ends a failure.
func (s *status) markWatching(proved bool) {
	s.health.update(func() {
		if proved || s.cause == none {
			s.watching, s.cause = true, none
		}
	})
}

func (s *status) fail(err error) {
	c := unreachable
	switch {
	case apierrors.IsForbidden(err):
		c = forbidden
	case apierrors.IsUnauthorized(err):
		c = unauthorized
	case expired(err):
		c = outdated
	}
	h := s.health
	h.update(func() {
		if s.watching = false; s.cause != c {
			s.cause, s.since = c, time.Now()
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
		meanwhile = "the last known members are served unless another plugin knows better, and after a few seconds no query is held"
	}
	remedy := "check that the API server is up and can be reached from here"
	switch c {
	case outdated:
		h.log.Warningf("Listing %s again, since %s cannot resume their watch: %v. Until then %s", resource, h.server, err, meanwhile)
		return
	case forbidden:
		remedy = "grant list and watch on pods and services in the ClusterRole that CoreDNS runs with (usually system:coredns)"
	case unauthorized:
		remedy = "renew the service account token or the credentials in the kubeconfig"
	}
	h.log.Warningf("Cannot watch %s at %s: %v. To fix this, %s. Until then %s", resource, h.server, err, remedy, meanwhile)
}
