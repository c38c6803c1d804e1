package fakeapi

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

type event struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request, req *Request, selects func(Object) bool) {
	var events []event
	seen, _ := strconv.Atoi(req.Options.ResourceVersion)
	s.mu.Lock()
	if streamed := req.Options.SendInitialEvents != nil; streamed || seen == 0 {
		seen = s.version()
		for _, obj := range s.objects[req.Resource] {
			if selects(obj) {
				events = append(events, event{watch.Added, obj})
			}
		}
		if streamed {
			events = append(events, bookmark(req.Resource, seen, map[string]string{metav1.InitialEventsAnnotationKey: "true"}))
		}
	}
	tooOld := seen < s.oldest
	s.mu.Unlock()

	var timeout <-chan time.Time
	if seconds := req.Options.TimeoutSeconds; seconds != nil {
		timeout = time.After(time.Duration(*seconds) * time.Second)
	}
	bookmarks := time.Tick(time.Minute)
	for last := false; ; {
		s.mu.Lock()
		changes, changed, faults := s.history[seen-1:], s.changed, s.faults.of(req)
		s.mu.Unlock()
		switch {
		case faults.Down:
			panic(http.ErrAbortHandler)
		case faults.Watches == WatchEnds:
			return
		case faults.Watches == WatchFails:
			send(w, event{watch.Error, status(apierrors.NewInternalError(errors.New("the store is away")))})
			return
		case faults.Watches == WatchStalls:
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		case faults.Watches == WatchIsGone || tooOld:
			send(w, event{watch.Error, status(apierrors.NewResourceExpired("too old resource version"))})
			return
		}
		for _, c := range changes {
			if seen++; c.resource == req.Resource {
				events = append(events, c.events(selects, seen)...)
			}
		}
		for _, e := range events {
			if e.Type != watch.Bookmark || req.Options.AllowWatchBookmarks {
				send(w, e)
			}
		}
		if events = nil; last {
			return
		}
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-bookmarks:
			events = append(events, bookmark(req.Resource, seen, nil))
		case <-timeout:
			events, last = append(events, bookmark(req.Resource, seen, nil)), true
		case <-r.Context().Done():
			return
		}
	}
}

// events presents an object that stops matching the selectors as deleted.
func (c change) events(selects func(Object) bool, version int) []event {
	switch was, is := selects(c.before), selects(c.after); {
	case was && is:
		return []event{{watch.Modified, c.after}}
	case is:
		return []event{{watch.Added, c.after}}
	case was:
		last := c.before.DeepCopyObject().(Object)
		last.SetResourceVersion(strconv.Itoa(version))
		return []event{{watch.Deleted, last}}
	}
	return nil
}

func bookmark(resource string, version int, annotations map[string]string) event {
	mark := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(version), Annotations: annotations}}
	mark.SetGroupVersionKind(kinds[resource])
	return event{watch.Bookmark, mark}
}
