package podindex

import (
	"testing"

	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

type podInformer = informer[*corev1.Pod, *pod]

// driver calls an informer's transform, store and handlers as client-go does, but at once and without a server.
type driver[O object, R record[R]] struct {
	*informer[O, R]
	tb testing.TB
}

func podDriver(tb testing.TB, ix *Index) driver[*corev1.Pod, *pod] {
	tb.Helper()
	return driver[*corev1.Pod, *pod]{newInformer(nil, &corev1.Pod{}, podRecord, ix.replacePod, nil), tb}
}

func serviceDriver(tb testing.TB, ix *Index) driver[*corev1.Service, *service] {
	tb.Helper()
	return driver[*corev1.Service, *service]{newInformer(nil, &corev1.Service{}, serviceRecord, ix.replaceService, nil), tb}
}

func (d driver[O, R]) record(obj O) R {
	r, err := d.transform(obj)
	check(d.tb, err)
	return r.(R)
}

func (d driver[O, R]) update(obj O) {
	r := d.record(obj)
	check(d.tb, d.store.Update(r))
	d.set(r)
}

func (d driver[O, R]) remove(obj O) {
	r := d.record(obj)
	check(d.tb, d.store.Delete(r))
	d.delete(r)
}

func (d driver[O, R]) relist(objects []O) {
	var records []any
	for _, obj := range objects {
		records = append(records, d.record(obj))
	}
	before := d.store.ListKeys()
	check(d.tb, d.store.Replace(records, ""))
	for _, key := range before {
		if _, stays, _ := d.store.GetByKey(key); !stays {
			d.delete(cache.DeletedFinalStateUnknown{Key: key})
		}
	}
	for _, r := range records {
		d.set(r)
	}
}

func TestUnchangedObjectKeepsItsRecord(t *testing.T) {
	ix := newIndex()
	pods, member := podDriver(t, ix), fixture.Member("db", "etcd", "etcd-0", "10.1.0.1")
	services, svc := serviceDriver(t, ix), fixture.Headless("db", "etcd")
	pods.update(member)
	services.update(svc)
	member.Annotations, svc.Annotations = map[string]string{"note": "new"}, map[string]string{"note": "new"}
	if pods.record(member) != pods.indexed["db/etcd-0"] || services.record(svc) != services.indexed["db/etcd"] {
		t.Error("a change that does not matter made a new record")
	}
	member.Labels["tier"], svc.Spec.Selector["tier"] = "x", "x"
	if pods.record(member) == pods.indexed["db/etcd-0"] || services.record(svc) == services.indexed["db/etcd"] {
		t.Error("a change of labels kept the old record")
	}
}
