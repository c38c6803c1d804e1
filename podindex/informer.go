package podindex

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// table is the store behind a reflector. It turns objects of type O into records of type R and
// hands each change to the index. A shared informer would keep a copy of every object's metadata,
// which alone is several times the size of a record.
//
// Only the reflector's goroutine uses a table, so it needs no lock.
type table[O metav1.Object, R record] struct {
	slim    func(O) *R // nil for an object that does not matter
	replace func(old, next *R)
	listed  func()
	records map[key]*R
}

type record interface{ id() uid }

// key stands for a namespace and a name, in a quarter of their space. An object that comes back
// with a new UID thus replaces its predecessor even if no deletion was seen.
type key [16]byte

func keyOf(obj metav1.Object) key { return digest(obj.GetNamespace() + "/" + obj.GetName()) }

func digest(s string) [16]byte {
	sum := sha256.Sum256([]byte(s))
	return [16]byte(sum[:16])
}

// row carries a record through a reflector's list.
type row[R record] struct {
	key    key
	record *R
}

func (*row[R]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (r *row[R]) DeepCopyObject() runtime.Object { return new(*r) }

// row accepts its own results, since a list is slimmed on arrival and seen again in Replace.
func (t *table[O, R]) row(obj any) (*row[R], error) {
	switch obj := obj.(type) {
	case *row[R]:
		return obj, nil
	case O:
		return &row[R]{key: keyOf(obj), record: t.slim(obj)}, nil
	}
	return nil, fmt.Errorf("unexpected object of type %T", obj)
}

func (t *table[O, R]) set(id key, record *R) {
	t.replace(t.records[id], record)
	if record == nil {
		delete(t.records, id)
	} else {
		t.records[id] = record
	}
}

// Transformer makes the reflector slim each object of a streamed list as it arrives.
func (t *table[O, R]) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) { return t.row(obj) }
}

func (t *table[O, R]) Add(obj any) error { return t.Update(obj) }

func (t *table[O, R]) Update(obj any) error {
	r, err := t.row(obj)
	if err == nil {
		t.set(r.key, r.record)
	}
	return err
}

// Delete leaves a successor of the same name alone.
func (t *table[O, R]) Delete(obj any) error {
	gone, err := meta.Accessor(obj)
	if err != nil {
		return err
	}
	if r := t.records[keyOf(gone)]; r != nil && (*r).id() == uidOf(gone) {
		t.set(keyOf(gone), nil)
	}
	return nil
}

// Replace adds what is new before it removes what is gone, so that an address or a name
// that changed hands during an outage is never without an owner.
func (t *table[O, R]) Replace(list []any, _ string) error {
	present := make(map[key]struct{}, len(list))
	for _, obj := range list {
		r, err := t.row(obj)
		if err != nil {
			return err
		}
		present[r.key] = struct{}{}
		t.set(r.key, r.record)
	}
	for id := range t.records {
		if _, ok := present[id]; !ok {
			t.set(id, nil)
		}
	}
	t.listed()
	return nil
}

func (*table[O, R]) Resync() error { return nil }
