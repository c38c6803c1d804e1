package podindex

import (
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// object is a whole pod or Service.
type object interface {
	runtime.Object
	metav1.Object
	Reset()
	Unmarshal(protobuf []byte) error
}

// record is the compact form R of an object, which an informer stores in its place.
type record[R any] interface {
	comparable
	runtime.Object
	id() identity
	// equal reports whether two records say the same about their object.
	equal(R) bool
}

// identity is the part that all records share.
type identity struct {
	key string // NAMESPACE/NAME
	uid uid
}

func identityOf(obj metav1.Object) identity {
	return identity{key: obj.GetNamespace() + "/" + obj.GetName(), uid: uidOf(obj)}
}

func (i identity) id() identity { return i }

func (i identity) namespace() string {
	namespace, _, _ := strings.Cut(i.key, "/")
	return namespace
}

func (i identity) name() string { return i.key[len(i.namespace())+1:] }

// GetObjectMeta gives client-go the whole key as the name, so that its maps share this one string.
func (i identity) GetObjectMeta() metav1.Object { return &metav1.ObjectMeta{Name: i.key} }

func (identity) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// markerKey is the key of an object without a name, which no server has. An informer does not say
// when it has handled a relist, so each list is followed by the deletion of such a marker.
const markerKey = "/"

// informer runs a client-go informer that stores objects of type O as records of type R, and hands
// each change to the index.
type informer[O object, R record[R]] struct {
	cache.Controller
	store    cache.Store
	recordOf func(O) R
	replace  func(old, next R) // either may be nil
	onMarker func()

	// indexed holds the records that the index has, since a deletion does not come with the stored
	// one. Only the informer's handler uses it.
	indexed map[string]R
}

func newInformer[O object, R record[R]](lw cache.ListerWatcher, example O, recordOf func(O) R, replace func(old, next R), onMarker func()) *informer[O, R] {
	inf := &informer[O, R]{recordOf: recordOf, replace: replace, onMarker: onMarker, indexed: map[string]R{}}
	inf.store, inf.Controller = cache.NewInformerWithOptions(cache.InformerOptions{
		Logger:        new(logr.Discard()),
		ListerWatcher: lw,
		ObjectType:    example,
		Transform:     func(obj any) (any, error) { return inf.transform(obj) },
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    inf.set,
			UpdateFunc: func(_, obj any) { inf.set(obj) },
			DeleteFunc: inf.delete,
		},
	})
	return inf
}

// transform returns the record of an object. If that has not changed it is the stored one,
// so that a relist does not hold the cluster twice.
func (inf *informer[O, R]) transform(obj any) (runtime.Object, error) {
	switch obj := obj.(type) {
	case R: // the objects of a list are transformed on arrival, and again when it is complete
		return obj, nil
	case O:
		r := inf.recordOf(obj)
		stored, _, err := inf.store.GetByKey(r.id().key)
		if stored, ok := stored.(R); ok && stored.equal(r) {
			return stored, nil
		}
		return r, err
	}
	return nil, fmt.Errorf("unexpected object of type %T", obj)
}

func (inf *informer[O, R]) set(obj any) {
	next := obj.(R)
	key := next.id().key
	if old := inf.indexed[key]; old != next {
		inf.replace(old, next)
		inf.indexed[key] = next
	}
}

func (inf *informer[O, R]) delete(obj any) {
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(obj) // every record has a key
	if key == markerKey {
		inf.onMarker()
	} else if old, ok := inf.indexed[key]; ok {
		var none R
		inf.replace(old, none)
		delete(inf.indexed, key)
	}
}
