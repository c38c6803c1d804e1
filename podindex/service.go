package podindex

import (
	"reflect"
	"slices"

	"github.com/podptr/podptr/internal/membership"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// service is what is kept of a Service. It never changes.
type service struct {
	identity
	clusterIPs ipPair
	headless   *headless // nil if it can have no members
}

// headless is the rest of a Service that can have members.
type headless struct {
	key       Service
	selector  labelSet
	families  [2]bool // indexed like an ipPair
	published bool
	etcdPort  bool
}

func (s *service) equal(t *service) bool          { return reflect.DeepEqual(s, t) }
func (s *service) DeepCopyObject() runtime.Object { return new(*s) }

func serviceRecord(full *corev1.Service) *service {
	s := &service{identity: identityOf(full)}
	if membership.OfService(full) != membership.Member {
		for _, a := range full.Spec.ClusterIPs {
			s.clusterIPs.add(a)
		}
		s.clusterIPs.add(full.Spec.ClusterIP)
		return s
	}
	families := full.Spec.IPFamilies
	s.headless = &headless{
		key:      Service{Namespace: full.Namespace, Name: full.Name},
		selector: labelSetOf(full.Spec.Selector),
		families: [2]bool{
			v4: len(families) == 0 || slices.Contains(families, corev1.IPv4Protocol),
			v6: len(families) == 0 || slices.Contains(families, corev1.IPv6Protocol),
		},
		etcdPort:  membership.ServiceHasEtcdPort(full),
		published: membership.Publishes(full),
	}
	return s
}
