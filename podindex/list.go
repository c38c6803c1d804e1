package podindex

import (
	"bytes"
	"context"
	"errors"
	"net/http"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// Whole objects are in memory a page at a time. A page of a single object is accepted at any size.
const (
	maxPageObjects = 250
	maxPageBytes   = 2 << 20
)

// pagedListWatch keeps the informer from asking for a streamed list, which takes more memory and CPU than pages do.
type pagedListWatch struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported is the method that client-go looks for.
func (pagedListWatch) IsWatchListSemanticsUnSupported() bool { return true }

// list returns the records of all objects. It ignores the informer's options,
// with which the server would send everything in one piece.
func (s *source) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list, err := s.listPages(ctx)
	if err != nil && ctx.Err() == nil {
		s.status.fail(err)
	}
	return list, err
}

func (s *source) listPages(ctx context.Context) (runtime.Object, error) {
	list := &metainternal.List{}
	add := func(obj runtime.Object) error {
		record, err := s.transform(obj)
		list.Items = append(list.Items, record)
		return err
	}
	var page bytes.Buffer
	decoder := pageDecoder{item: s.example.DeepCopyObject().(object), keep: s.keep}
	// The server limits a page by count alone, so each count is chosen by the size of the last page.
	for opts := (metav1.ListOptions{Limit: maxPageObjects}); ; {
		err := onceConnected(ctx, func() error { return s.readPage(ctx, &page, opts) })
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			opts.Limit = max(opts.Limit/8, 1)
			continue
		}
		if err != nil {
			return nil, err
		}
		if list.ListMeta, err = decoder.decode(page.Bytes(), add); err != nil {
			return nil, err
		}
		if opts.Continue = list.Continue; opts.Continue == "" {
			return list, nil
		}
		halfFull := opts.Limit * (maxPageBytes / 2) / int64(page.Len())
		opts.Limit = max(min(halfFull, 2*opts.Limit, maxPageObjects), 1)
	}
}

// readPage replaces the content of page with the server's reply.
func (s *source) readPage(ctx context.Context, page *bytes.Buffer, opts metav1.ListOptions) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxSilence, errSilent)
	defer cancel()
	body, err := s.request(opts).Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	if opts.Limit > 1 {
		body = http.MaxBytesReader(nil, body, maxPageBytes)
	}
	page.Reset()
	_, err = page.ReadFrom(body)
	return err
}
