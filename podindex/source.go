package podindex

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	// retryDelay, plus up to as much again, separates the attempts that cost the server next to nothing.
	// With client-go's backoff the index would stay behind for up to a minute after an outage.
	retryDelay = time.Second
	// dialTimeout keeps TCP's own backoff from delaying the return from a black hole.
	dialTimeout = 5 * time.Second

	unfinished = "status.phase!=Succeeded,status.phase!=Failed"
)

// source lists and watches one resource for its informer.
type source struct {
	resource      string
	fieldSelector string
	keep          fields // of each object in a list; nil keeps all
	client        *rest.RESTClient
	transport     http.RoundTripper
	status        *status

	informer  cache.Controller
	transform func(obj any) (runtime.Object, error)
	example   object        // an empty object of the resource
	marked    chan struct{} // signals that the informer has handled a marker; see markerKey
}

func newSources(config *rest.Config, ix *Index) ([]*source, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = trimming{scheme.Codecs.WithoutConversion()}
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.QPS = -1                  // one request at a time; the default of 5 a second would take minutes over a large list
	config.DisableCompression = true // the server would spend CPU on compressing each page
	config.WarningHandler = rest.NoWarnings{}
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}

	pods, services := &source{resource: "pods", fieldSelector: unfinished, keep: podFields}, &source{resource: "services"}
	inform(pods, &corev1.Pod{}, podRecord, ix.replacePod, ix.markPodsListed)
	inform(services, &corev1.Service{}, serviceRecord, ix.replaceService, func() {})
	sources := []*source{pods, services}
	for _, s := range sources {
		s.transport, s.status = transport, ix.health.track(s.resource)
		s.client, err = rest.RESTClientForConfigAndClient(config, &http.Client{Transport: &monitor{next: transport, status: s.status}})
		if err != nil {
			return nil, err
		}
	}
	return sources, nil
}

// inform gives s its informer, which calls listed each time that it has handled a whole list.
func inform[O object, R record[R]](s *source, example O, recordOf func(O) R, replace func(old, next R), listed func()) {
	s.example, s.marked = example, make(chan struct{}, 1)
	lw := pagedListWatch{&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}}
	inf := newInformer(lw, example, recordOf, replace, func() { listed(); signal(s.marked) })
	s.informer, s.transform = inf, inf.transform
}

func (s *source) run(ctx context.Context) {
	// client-go would log every retry, and as the kubernetes plugin, which owns the global logger.
	s.informer.RunWithContext(logr.NewContext(ctx, logr.Discard()))
	utilnet.CloseIdleConnectionsFor(s.transport)
}

func (s *source) request(opts metav1.ListOptions) *rest.Request {
	opts.FieldSelector = s.fieldSelector
	return s.client.Get().Resource(s.resource).VersionedParams(&opts, metav1.ParameterCodec)
}

// onceConnected repeats a call for as long as it cannot connect. The informer's backoff
// is left for the failures that the server has had to work for.
func onceConnected(ctx context.Context, call func() error) error {
	for {
		err := call()
		if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "dial" || !pause(ctx) {
			return err
		}
	}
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
