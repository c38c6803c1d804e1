package synth

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/testing/fixture"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
)

// The number of pods that [PreloadAnnotated], [PreloadLabelled] and [PreloadHeavy] write.
const (
	AnnotatedPods = 15_000
	LabelledPods  = 15_000
	HeavyPods     = 550
)

// PreloadAnnotated is [Preload] on a network that announces addresses, where each pod has another annotation of 4 KiB too.
func PreloadAnnotated(ctx context.Context, store *clientv3.Client) error {
	return preload(AnnotatedPods, func(pod *corev1.Pod) {
		pod.Annotations["cni.projectcalico.org/podIPs"] = pod.Status.PodIP + "/32"
		pod.Annotations["example.org/config"] = strings.Repeat(string(pod.UID), 4<<10/len(pod.UID)+1)[:4<<10]
	})(ctx, store)
}

// PreloadLabelled writes a cluster in which every pod is a member, 5,000 to a Service. Each has
// 20 labels, and only the one that its Service selects has a value that other pods share.
func PreloadLabelled(ctx context.Context, store *clientv3.Client) error {
	const (
		namespace  = "labelled"
		labels     = 20
		perService = 5000
		perSlice   = 100 // as the EndpointSlice controller does
	)
	if err := Put(ctx, store, fixture.Namespace(namespace)); err != nil {
		return err
	}
	for first := 0; first < LabelledPods; first += perSlice {
		svc := fixture.Headless(namespace, fmt.Sprint("service-", first/perService))
		objects, pods := []Object{svc}, []*corev1.Pod{}
		for n := first; n < first+perSlice; n++ {
			pod := nthPod(n)
			pod.Namespace, pod.Spec.Hostname, pod.Spec.Subdomain = namespace, pod.Name, svc.Name
			pod.Labels["app"] = svc.Name
			for len(pod.Labels) < labels {
				pod.Labels[fmt.Sprint("platform.example.org/label-", len(pod.Labels))] = string(pod.UID)
			}
			objects, pods = append(objects, pod), append(pods, pod)
		}
		slice := Slice(svc, pods...)
		slice.Name = fmt.Sprint(svc.Name, "-", first)
		if err := Put(ctx, store, append(objects, slice)...); err != nil {
			return err
		}
	}
	return nil
}

// PreloadHeavy writes 300 ordinary pods, and 250 that are 400 KiB each and adjacent in a list.
func PreloadHeavy(ctx context.Context, store *clientv3.Client) error {
	const ordinary = 300
	if err := Preload(ordinary)(ctx, store); err != nil {
		return err
	}
	script := slices.Repeat([]string{strings.Repeat("x", 4<<10)}, 100)
	for n := ordinary; n < HeavyPods; n++ {
		pod := nthPod(n)
		pod.Namespace, pod.Spec.Containers[0].Args = "default", script
		if err := Put(ctx, store, pod); err != nil {
			return err
		}
	}
	return nil
}

func nthPod(n int) *corev1.Pod {
	w, replica := Workload(n/Replicas), n%Replicas
	return w.Pod(replica, w.PodName(replica))
}
