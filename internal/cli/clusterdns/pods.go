package clusterdns

import (
	"context"
	"net/netip"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/kube"
)

// eachPod visits the pods that a field selector matches, fetching them a page at a time.
func eachPod(ctx context.Context, client kubernetes.Interface, fieldSelector string, visit func(*corev1.Pod)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return listPage(ctx, client, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fieldSelector}, func(pod runtime.Object) error {
		visit(pod.(*corev1.Pod))
		return nil
	})
}

func listPage(ctx context.Context, client kubernetes.Interface, options metav1.ListOptions) (*corev1.PodList, error) {
	return kube.Read(ctx, "list the pods of all namespaces", func() (*corev1.PodList, error) {
		return client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	})
}

// sampleSize pods are enough to see which reverse zones a cluster's pods are in.
const sampleSize = 500

func (l *loader) samplePods(ctx context.Context) Part[[]netip.Addr] {
	var addrs []netip.Addr
	page, err := listPage(ctx, l.cluster.Client, metav1.ListOptions{Limit: sampleSize})
	if err == nil {
		for i := range page.Items {
			addrs = append(addrs, OwnAddresses(&page.Items[i])...)
		}
	}
	return partOf(l, addrs, err)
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

// Nameserver returns the server that a pod asks in place of cluster DNS, or "".
func Nameserver(pod *corev1.PodSpec) string {
	if pod.DNSPolicy == corev1.DNSNone && pod.DNSConfig != nil && len(pod.DNSConfig.Nameservers) > 0 {
		return pod.DNSConfig.Nameservers[0]
	}
	return ""
}

// CountPods returns the number of unfinished pods. It may count finished ones too, as long as enough accepts the result.
func CountPods(ctx context.Context, client kubernetes.Interface, enough func(pods int64) bool) (int64, error) {
	// The API server counts the rest of a list, but not of one with a selector. So the finished pods are fetched.
	page, err := listPage(ctx, client, metav1.ListOptions{Limit: 1})
	if err != nil {
		return 0, err
	}
	pods := int64(len(page.Items)) + ptr.Deref(page.RemainingItemCount, 0)
	for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed} {
		if err == nil && !enough(pods) {
			err = eachPod(ctx, client, "status.phase="+string(phase), func(*corev1.Pod) { pods-- })
		}
	}
	return pods, err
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
