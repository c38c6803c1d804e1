package podindex

import (
	"reflect"
	"testing"

	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

var pageMeta = metav1.ListMeta{ResourceVersion: "9", Continue: "next"}

// recordsIn makes the records of a page whose metadata is pageMeta.
func recordsIn[O object, R any](t *testing.T, d pageDecoder, page runtime.Object, recordOf func(O) R) (records []R) {
	t.Helper()
	got, err := d.decode(wire(t, page), func(obj runtime.Object) error {
		records = append(records, recordOf(obj.(O)))
		return nil
	})
	if err != nil || got != pageMeta {
		t.Errorf("got %+v, %v; want %+v", got, err, pageMeta)
	}
	return records
}

func TestPageGivesTheRecordsOfWholePods(t *testing.T) {
	page := &corev1.PodList{ListMeta: pageMeta}
	var want []*pod
	for seed := range int64(maxPageObjects) {
		whole := randomPod(seed)
		page.Items, want = append(page.Items, *whole), append(want, podRecord(whole))
	}
	got := recordsIn(t, pageDecoder{item: &corev1.Pod{}, keep: podFields}, page, func(p *corev1.Pod) *pod {
		if p.Size() > typicalTrimmedPod {
			t.Errorf("the bulk is still there: %v", p)
		}
		return podRecord(p)
	})
	if !reflect.DeepEqual(got, want) {
		t.Error("the records differ")
	}
}

func TestPageGivesTheRecordsOfWholeServices(t *testing.T) {
	headless, other := fixture.Headless("db", "etcd"), fixture.Service("web", "shop", "10.96.0.9")
	page := &corev1.ServiceList{ListMeta: pageMeta, Items: []corev1.Service{*headless, *other}}
	got := recordsIn(t, pageDecoder{item: &corev1.Service{}}, page, serviceRecord)
	if want := []*service{serviceRecord(headless), serviceRecord(other)}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestShortPageLosesNoObjectInSilence(t *testing.T) {
	page := wire(t, &corev1.PodList{ListMeta: pageMeta, Items: []corev1.Pod{*fixture.Pod("db", "a"), *fixture.Pod("db", "b")}})
	for size := range page {
		d, pods := pageDecoder{item: &corev1.Pod{}, keep: podFields}, 0
		if _, err := d.decode(page[:size], func(runtime.Object) error { pods++; return nil }); err == nil && pods != 2 {
			t.Errorf("first %d bytes: got %d pods and no error", size, pods)
		}
	}
}
