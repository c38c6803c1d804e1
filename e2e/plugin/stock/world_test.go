package stock

import (
	"slices"
	"strings"

	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/internal/membership"

	corev1 "k8s.io/api/core/v1"
)

// world is the cluster as the API has it.
type world struct {
	pods     []corev1.Pod
	services []corev1.Service
}

func reverse(addr string) string { return probe.PTR(addr).Question[0].Name }

// members are those of the Services that a Corefile shows.
type members struct {
	// names has the full name for each reverse name.
	names map[string]string
	// published has, by name without the domain, the addresses that a Service publishes before they are ready.
	published map[string][]string
}

func (w world) members(visible func(*corev1.Service) bool) members {
	m := members{map[string]string{}, map[string][]string{}}
	for _, pod := range w.pods {
		for _, svc := range w.services {
			if membership.Check(&pod, &svc) != membership.Member || !visible(&svc) {
				continue
			}
			name := pod.Spec.Hostname + "." + svc.Name + "." + svc.Namespace
			for _, addr := range pod.Status.PodIPs {
				m.names[reverse(addr.IP)] = name + domain
				if svc.Spec.PublishNotReadyAddresses && slices.Contains(svc.Spec.IPFamilies, family(addr.IP)) {
					m.published[name] = append(m.published[name], addr.IP)
				}
			}
		}
	}
	return m
}

func family(addr string) corev1.IPFamily {
	if strings.Contains(addr, ":") {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}

// free returns the reverse names of the addresses near the pods that a query may ask about, and that a
// starting member could be given: those of no pod, of a finished pod and of a terminating one.
func (w world) free() map[string]bool {
	free := map[string]bool{}
	for n := range 256 {
		free[reverse(unusedAddr(n))] = true
	}
	for _, pod := range w.pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
			for _, addr := range pod.Status.PodIPs {
				free[reverse(addr.IP)] = true
			}
		}
	}
	return free
}
