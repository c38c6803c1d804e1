package podindex

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	// pageSize bounds how many whole objects are in memory where lists cannot be streamed.
	pageSize = 250
	// retryDelay, plus up to as much again, separates attempts. With client-go's backoff the index
	// would stay behind for up to a minute after an outage.
	retryDelay = time.Second
	// dialTimeout keeps TCP's own backoff from delaying the return from a black hole.
	dialTimeout = 5 * time.Second

	unfinished = "status.phase!=Succeeded,status.phase!=Failed"
)

// source lists and watches one resource.
type source struct {
	example   runtime.Object
	store     cache.TransformingStore
	lw        *cache.ListWatch
	status    *status
	transport http.RoundTripper
}

func podTable(ix *Index, listed func()) *table[*corev1.Pod, pod] {
	return &table[*corev1.Pod, pod]{slim: podRecord, replace: ix.replacePod, listed: listed, records: map[key]*pod{}}
}

func serviceTable(ix *Index, listed func()) *table[*corev1.Service, service] {
	return &table[*corev1.Service, service]{slim: serviceRecord, replace: ix.replaceService, listed: listed, records: map[key]*service{}}
}

func newSources(config *rest.Config, ix *Index) ([]*source, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = trimming{scheme.Codecs.WithoutConversion()}
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.QPS = -1 // one request at a time; the default of 5 a second would take minutes over a large list
	config.WarningHandler = rest.NoWarnings{}
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}

	pods := &source{example: &corev1.Pod{}, status: ix.health.track("pods"), transport: transport}
	pods.store = podTable(ix, pods.status.markListed)
	services := &source{example: &corev1.Service{}, status: ix.health.track("services"), transport: transport}
	services.store = serviceTable(ix, services.status.markListed)
	if err := pods.connect(config, unfinished); err != nil {
		return nil, err
	}
	return []*source{pods, services}, services.connect(config, "")
}

func (s *source) connect(config *rest.Config, fieldSelector string) error {
	client, err := rest.RESTClientForConfigAndClient(config, &http.Client{Transport: &monitor{next: s.transport, status: s.status}})
	if err != nil {
		return err
	}
	s.lw = cache.NewFilteredListWatchFromClient(client, s.status.resource, metav1.NamespaceAll,
		func(o *metav1.ListOptions) { o.FieldSelector = fieldSelector })
	return nil
}

func (s *source) run(ctx context.Context) {
	// The reflector would log every retry, and as the kubernetes plugin, which owns the global logger.
	quiet := logr.Discard()
	ctx = logr.NewContext(ctx, quiet)
	reflector := cache.NewReflectorWithOptions(
		&cache.ListWatch{ListWithContextFunc: func(_ context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return s.list(ctx) // the reflector lists with a context that never ends
		}, WatchFuncWithContext: s.watch},
		s.example, s.store,
		cache.ReflectorOptions{Name: s.status.resource, Logger: &quiet, Backoff: &wait.Backoff{Duration: retryDelay, Jitter: 1}})
	for {
		err := reflector.ListAndWatchWithContext(ctx)
		if err != nil && ctx.Err() == nil && !expired(err) && !s.status.failing() {
			s.status.fail(err)
		}
		if !pause(ctx) {
			return
		}
	}
}

// list slims each page before it asks for the next. It ignores the reflector's resource version,
// given which the server would send everything in one piece.
func (s *source) list(ctx context.Context) (runtime.Object, error) {
	list, slim := &metainternal.List{}, s.store.Transformer()
	for opts := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := s.lw.ListWithContext(ctx, opts)
		if err != nil {
			return nil, err
		}
		err = meta.EachListItem(page, func(obj runtime.Object) error {
			row, err := slim(obj)
			if err == nil {
				list.Items = append(list.Items, row.(runtime.Object))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		pageMeta, err := meta.ListAccessor(page)
		if err != nil {
			return nil, err
		}
		if opts.Continue = pageMeta.GetContinue(); opts.Continue == "" {
			list.ResourceVersion = pageMeta.GetResourceVersion()
			return list, nil
		}
	}
}

// watch keeps trying to resume, since the reflector answers most errors with a full list: a role
// that may list but not watch would have every replica list all pods every two seconds.
func (s *source) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	for {
		w, err := s.lw.WatchWithContext(ctx, opts)
		if opts.SendInitialEvents != nil || expired(err) || !s.status.failing() {
			return w, err
		}
		if err == nil {
			w.Stop() // client-go reports a time-out as an empty watch
		}
		if !pause(ctx) {
			return nil, ctx.Err()
		}
	}
}

// expired reports whether err only asks for a fresh list.
func expired(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// pause waits before the next attempt, and reports whether there should be one.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait.Jitter(retryDelay, 1)):
		return true
	}
}
