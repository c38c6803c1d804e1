package podindex

import (
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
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
	list := &metainternal.List{}
	// The server limits a page by count alone, so each count is chosen by the size of the last page.
	for opts := (metav1.ListOptions{Limit: maxPageObjects}); ; {
		size, err := onceConnected(ctx, func() (int64, error) { return s.appendPage(ctx, list, opts) })
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			opts.Limit = max(opts.Limit/8, 1)
			continue
		}
		if err != nil {
			if ctx.Err() == nil {
				s.status.fail(err)
			}
			return nil, err
		}
		if opts.Continue = list.Continue; opts.Continue == "" {
			return list, nil
		}
		halfFull := opts.Limit * (maxPageBytes / 2) / max(size, 1)
		opts.Limit = max(min(halfFull, 2*opts.Limit, maxPageObjects), 1)
	}
}

// appendPage adds the records of one page to list, and returns the page's size in bytes.
func (s *source) appendPage(ctx context.Context, list *metainternal.List, opts metav1.ListOptions) (int64, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxSilence, errSilent)
	defer cancel()
	result := s.request(opts).Do(ctx)
	page, err := result.Get()
	if err != nil {
		return 0, err
	}
	pageMeta, err := meta.ListAccessor(page)
	if err != nil {
		return 0, err
	}
	list.ResourceVersion, list.Continue = pageMeta.GetResourceVersion(), pageMeta.GetContinue()
	body, _ := result.Raw() // Get has returned its error
	return int64(len(body)), meta.EachListItem(page, func(obj runtime.Object) error {
		record, err := s.transform(obj)
		list.Items = append(list.Items, record)
		return err
	})
}
