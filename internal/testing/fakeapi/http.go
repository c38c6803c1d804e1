package fakeapi

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// ServeHTTP lists or watches a resource in all namespaces.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	req := &Request{Resource: path.Base(r.URL.Path), Refused: true}
	req.Agent, _, _ = strings.Cut(r.UserAgent(), "/")
	selects, refusal := s.admit(req, r)
	if refusal != nil {
		w.WriteHeader(int(refusal.ErrStatus.Code))
		send(w, status(refusal))
		return
	}
	defer s.update(func() { req.Open = false })
	if req.Options.Watch {
		s.watch(w, r, req, selects)
	} else {
		s.list(w, req, selects)
	}
}

func (s *Server) admit(req *Request, r *http.Request) (func(Object) bool, *apierrors.StatusError) {
	decodeErr := scheme.ParameterCodec.DecodeParameters(r.URL.Query(), corev1.SchemeGroupVersion, &req.Options)
	byLabel, labelErr := labels.Parse(req.Options.LabelSelector)
	byField, fieldErr := fields.ParseSelector(req.Options.FieldSelector)
	verb, resource := "list", schema.GroupResource{Resource: req.Resource}
	if req.Options.Watch {
		verb = "watch"
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, req)
	faults := s.faults.of(req)
	switch err := errors.Join(decodeErr, labelErr, fieldErr); {
	case faults.Down:
		panic(http.ErrAbortHandler)
	case err != nil:
		return nil, apierrors.NewBadRequest(err.Error())
	case s.objects[req.Resource] == nil:
		return nil, apierrors.NewNotFound(resource, "")
	case faults.Forbid == req.Resource || faults.Forbid == verb+" "+req.Resource:
		return nil, apierrors.NewForbidden(resource, "", errors.New("cannot "+verb))
	case faults.Throttle:
		return nil, apierrors.NewTooManyRequests("slow down", 0)
	}
	req.Open, req.Refused = true, false
	return func(obj Object) bool {
		if pod, ok := obj.(*corev1.Pod); ok && !byField.Matches(fields.Set{"status.phase": string(pod.Status.Phase)}) {
			return false
		}
		return obj != nil && byLabel.Matches(labels.Set(obj.GetLabels()))
	}, nil
}

// list pages by key. Every page carries the first one's version, so a watch replays what changed meanwhile.
func (s *Server) list(w http.ResponseWriter, req *Request, selects func(Object) bool) {
	gvk := kinds[req.Resource]
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind + "List"}}
	limit := req.Options.Limit
	if req.Options.ResourceVersion == "0" {
		limit = 0 // as the real server's cache does
	}

	s.mu.Lock()
	version, from, paging := strings.Cut(req.Options.Continue, " ")
	if !paging {
		version = strconv.Itoa(s.version())
	}
	list.ResourceVersion = version
	for _, key := range slices.Sorted(maps.Keys(s.objects[req.Resource])) {
		if obj := s.objects[req.Resource][key]; key >= from && selects(obj) {
			if limit > 0 && int64(len(list.Items)) == limit {
				list.Continue = version + " " + key
				break
			}
			list.Items = append(list.Items, runtime.RawExtension{Object: obj})
		}
	}
	s.mu.Unlock()
	send(w, list)
}

func status(err *apierrors.StatusError) *metav1.Status {
	s := err.Status()
	s.APIVersion, s.Kind = "v1", "Status"
	return &s
}

// send ends the request if the client has gone.
func send[T any](w http.ResponseWriter, v T) {
	if json.NewEncoder(w).Encode(v) != nil {
		panic(http.ErrAbortHandler)
	}
}
