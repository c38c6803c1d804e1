package podindex

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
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

// randomPod fills every field at random, but with values that let podRecord take each of its paths.
func randomPod(seed int64) *corev1.Pod {
	p := &corev1.Pod{}
	address := func(c randfill.Continue) string {
		return []string{"10.1.0.1", "10.1.0.2", "fd00::1", "junk"}[c.Intn(4)]
	}
	randfill.NewWithSeed(seed).NilChance(.3).NumElements(1, 3).Funcs(
		func(s *string, c randfill.Continue) { *s = fmt.Sprint("s", c.Intn(1000)) },
		func(t *metav1.Time, c randfill.Continue) { *t = metav1.Unix(1+c.Int63n(1<<31), 0) },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(9), resource.DecimalSI)
		},
		func(p *corev1.ContainerPort, c randfill.Continue) {
			c.FillNoCustom(p)
			p.ContainerPort = 2375 + c.Int31n(10)
		},
		func(cond *corev1.PodCondition, c randfill.Continue) {
			c.FillNoCustom(cond)
			cond.Type = []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReady, corev1.ContainersReady}[c.Intn(3)]
			cond.Reason = []string{"", "ContainersNotReady"}[c.Intn(2)]
			cond.Status = []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse}[c.Intn(2)]
		},
		func(o *corev1.PodDNSConfigOption, c randfill.Continue) {
			o.Name, o.Value = []string{"timeout", "attempts", "ndots"}[c.Intn(3)], new(fmt.Sprint(c.Intn(9)))
		},
		func(a *corev1.PodIP, c randfill.Continue) { a.IP = address(c) },
		func(a *corev1.HostIP, c randfill.Continue) { a.IP = address(c) },
		func(s *corev1.PodStatus, c randfill.Continue) {
			c.FillNoCustom(s)
			s.HostIP, s.PodIP = address(c), address(c)
			s.Phase = []corev1.PodPhase{corev1.PodPending, corev1.PodRunning, corev1.PodRunning, corev1.PodFailed}[c.Intn(4)]
		},
	).Fill(p)
	p.TypeMeta = metav1.TypeMeta{}
	fixture.Announcing("10.1.0.9")(p)
	p.Annotations["bulk"] = strings.Repeat("x", 4096)
	return p
}

func decode[T runtime.Object](t *testing.T, codec runtime.Decoder, obj T) T {
	t.Helper()
	got, err := runtime.Decode(codec, wire(t, obj))
	check(t, err)
	return got.(T)
}

func TestTrimmedPodGivesTheSameRecord(t *testing.T) {
	candidates := 0
	for seed := range int64(1000) {
		whole := randomPod(seed)
		want := podRecord(whole)
		if want.candidate != nil {
			candidates++
		}
		trimmed := decode(t, trimmedCodec, whole)
		if got := podRecord(trimmed); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d:\n got %+v %+v\nwant %+v %+v", seed, got, got.candidate, want, want.candidate)
		}
		if trimmed.Size() > typicalTrimmedPod || len(trimmed.ManagedFields)+len(trimmed.Spec.Volumes) > 0 {
			t.Fatalf("seed %d: the bulk is still there: %v", seed, trimmed)
		}
	}
	if candidates < 100 {
		t.Errorf("only %d pods could be members", candidates)
	}
}

func TestTrimmerKeepsWhatTheInformerReads(t *testing.T) {
	bookmark := metav1.ObjectMeta{ResourceVersion: "7"}
	for name, sent := range map[string]runtime.Object{
		"bookmark": &corev1.Pod{ObjectMeta: bookmark},
		"service":  fixture.Headless("db", "etcd"),
		"error":    &metav1.Status{Code: 410, Reason: metav1.StatusReasonExpired},
	} {
		if diff := cmp.Diff(decode(t, plainCodec, sent), decode(t, trimmedCodec, sent)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTrimmerLeavesErrorsToTheDecoder(t *testing.T) {
	data := wire(t, fixture.Member("db", "etcd", "etcd-0", "10.1.0.1"))
	for size := range data {
		_, want := runtime.Decode(plainCodec, data[:size])
		if _, got := runtime.Decode(trimmedCodec, data[:size]); (got == nil) != (want == nil) {
			t.Errorf("first %d bytes: got error %v, want %v", size, got, want)
		}
	}
}
