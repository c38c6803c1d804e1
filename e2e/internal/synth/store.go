// Package synth makes pods that no kubelet runs, through the API or straight in its store.
package synth

import (
	"context"
	"path"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is a Kubernetes object.
type Object interface {
	runtime.Object
	metav1.Object
}

var encoder = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

// Put writes objects to the API server's store, which is far quicker than the API and works while that is away.
func Put(ctx context.Context, store *clientv3.Client, objects ...Object) error {
	return commit(ctx, store, objects, func(key string, obj Object) (clientv3.Op, error) {
		value, err := runtime.Encode(encoder, obj)
		return clientv3.OpPut(key, string(value)), err
	})
}

// Delete removes objects from the store.
func Delete(ctx context.Context, store *clientv3.Client, objects ...Object) error {
	return commit(ctx, store, objects, func(key string, _ Object) (clientv3.Op, error) { return clientv3.OpDelete(key), nil })
}

// Compact discards the store's history. An API server that starts afterwards cannot resume any
// earlier watch, so its clients have to list again.
func Compact(ctx context.Context, store *clientv3.Client) error {
	latest, err := store.Put(ctx, "/compacted", "")
	if err != nil {
		return err
	}
	_, err = store.Compact(ctx, latest.Header.Revision)
	return err
}

func commit(ctx context.Context, store *clientv3.Client, objects []Object, op func(string, Object) (clientv3.Op, error)) error {
	ops := make([]clientv3.Op, len(objects))
	for i, obj := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(obj)
		if err != nil {
			return err
		}
		obj.GetObjectKind().SetGroupVersionKind(kinds[0])
		dir, irregular := map[string]string{"Service": "services/specs", "IPAddress": "ipaddresses"}[kinds[0].Kind]
		if !irregular {
			dir = strings.ToLower(kinds[0].Kind) + "s"
		}
		if ops[i], err = op(path.Join("/registry", dir, obj.GetNamespace(), obj.GetName()), obj); err != nil {
			return err
		}
	}
	_, err := store.Txn(ctx).Then(ops...).Commit()
	return err
}
