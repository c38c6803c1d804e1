package podindex

import (
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

func protobufOf(codecs runtime.NegotiatedSerializer) runtime.Serializer {
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	return info.Serializer
}

var (
	plainCodec   = protobufOf(scheme.Codecs)
	trimmedCodec = protobufOf(trimming{scheme.Codecs})
)

func wire(tb testing.TB, obj runtime.Object) []byte {
	tb.Helper()
	data, err := runtime.Encode(scheme.Codecs.EncoderForVersion(plainCodec, corev1.SchemeGroupVersion), obj)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// leanAndBulky returns a pod with all that podRecord and a bookmark need, and the same with all that is cut.
func leanAndBulky() (lean, bulky *corev1.Pod) {
	now := metav1.NewTime(time.Unix(1_700_000_000, 0))
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	lean = fixture.Member("db", "etcd", "etcd-0", "10.1.0.1", "fd00::1")
	fixture.OnNode("192.0.2.1")(lean)
	lean.ResourceVersion, lean.DeletionTimestamp, lean.Spec.HostNetwork, lean.Spec.Containers = "7", &now, true, nil
	lean.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	lean.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, LastTransitionTime: now}}
	lean.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "a", State: running}, {Name: "b"}}
	lean.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "c", State: running}}

	bulky = lean.DeepCopy()
	bulky.OwnerReferences = []metav1.OwnerReference{{Name: "x"}}
	bulky.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: strings.Repeat("x", 20_000)}}
	bulky.Spec.Volumes, bulky.Spec.Tolerations = []corev1.Volume{{Name: "x"}}, []corev1.Toleration{{Key: "x"}}
	bulky.Spec.Containers, bulky.Spec.InitContainers = []corev1.Container{{Name: "x"}, {Name: "y"}}, []corev1.Container{{Name: "z"}}
	bulky.Spec.Affinity = &corev1.Affinity{}
	for _, s := range []*corev1.ContainerStatus{&bulky.Status.ContainerStatuses[0], &bulky.Status.InitContainerStatuses[0]} {
		s.LastTerminationState, s.Image, s.ImageID, s.ContainerID = running, "x", "x", "x"
		s.AllocatedResources, s.Resources = corev1.ResourceList{"cpu": {}}, &corev1.ResourceRequirements{}
		s.VolumeMounts = []corev1.VolumeMountStatus{{Name: "x"}}
	}
	return lean, bulky
}

func TestTrimmerCutsOnlyTheBulkOfPods(t *testing.T) {
	lean, bulky := leanAndBulky()
	page := metav1.ListMeta{ResourceVersion: "9", Continue: "next"}
	service, status := fixture.Headless("db", "etcd"), &metav1.Status{Code: 410, Reason: metav1.StatusReasonExpired}
	for name, tc := range map[string]struct{ sent, want runtime.Object }{
		"pod":     {bulky, lean},
		"list":    {&corev1.PodList{ListMeta: page, Items: []corev1.Pod{*bulky, *bulky}}, &corev1.PodList{ListMeta: page, Items: []corev1.Pod{*lean, *lean}}},
		"service": {service, service},
		"error":   {status, status},
	} {
		got, err := runtime.Decode(trimmedCodec, wire(t, tc.sent))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want, err := runtime.Decode(plainCodec, wire(t, tc.want))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTrimmerLeavesErrorsToTheDecoder(t *testing.T) {
	lean, _ := leanAndBulky()
	data := wire(t, lean)
	for size := range data {
		_, want := runtime.Decode(plainCodec, data[:size])
		if _, got := runtime.Decode(trimmedCodec, data[:size]); (got == nil) != (want == nil) {
			t.Errorf("first %d bytes: got error %v, want %v", size, got, want)
		}
	}
}
