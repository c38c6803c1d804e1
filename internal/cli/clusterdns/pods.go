package clusterdns

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
)

// EachPod visits the pods that a field selector matches, fetching them a page at a time.
func EachPod(ctx context.Context, client kubernetes.Interface, namespace, fieldSelector string, visit func(*corev1.Pod)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Pods(namespace).List(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fieldSelector}, func(pod runtime.Object) error {
		visit(pod.(*corev1.Pod))
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	return nil
}

// OwnAddresses returns a pod's addresses, or none if they are its node's.
func OwnAddresses(pod *corev1.Pod) (addrs []netip.Addr) {
	for _, ip := range pod.Status.PodIPs {
		if addr, err := netip.ParseAddr(ip.IP); err == nil && !pod.Spec.HostNetwork {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

var versionInTag = regexp.MustCompile(`:v?(\d+\.\d+\.\d+)[^/]*$`)

// ReleaseIn returns the CoreDNS release that an image's tag shows, or nil.
func ReleaseIn(image string) *version.Version {
	tag := versionInTag.FindStringSubmatch(image)
	if tag == nil {
		return nil
	}
	release, _ := version.ParseGeneric(tag[1]) // nil if a number is too large
	return release
}
