package evidence

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
)

// maxLooks keeps members that go all the time from holding [Reader.Gather] up.
const maxLooks = 3

// A Reader gathers the facts about any number of etcds, and reads what they share only once: cluster DNS, and
// each namespace's pods. After [Reader.LoadDNS] it is safe for concurrent use. The caller closes it.
type Reader struct {
	cluster kube.Cluster
	given   Given
	// namespacePods are the pods of each namespace, as they were when the command began.
	namespacePods map[string][]corev1.Pod
	snapshot      *clusterdns.Snapshot // nil if the user has named a DNS server
	connections   connectionPool
}

// NewReader returns a Reader for a cluster, and for what the user has given.
func NewReader(cluster kube.Cluster, given Given) *Reader {
	return &Reader{cluster: cluster, given: given, namespacePods: map[string][]corev1.Pod{}}
}

// Close ends the connections to DNS.
func (r *Reader) Close() { r.connections.close() }

// LoadDNS reads the DNS servers that the members of these Services ask.
func (r *Reader) LoadDNS(ctx context.Context, services ...*corev1.Service) (err error) {
	clients := []clusterdns.Client{{}}
	for _, service := range services {
		pods, err := r.podsOf(ctx, service.Namespace)
		if err != nil {
			return err
		}
		for i := range pods {
			if pod := &pods[i]; BelongsTo(pod, service) {
				for _, addr := range append(podAddrs(pod), netip.Addr{}) {
					clients = append(clients, clusterdns.Client{Nameserver: clusterdns.Nameserver(&pod.Spec), Addr: addr}, clusterdns.Client{Addr: addr})
				}
			}
		}
	}
	if r.given.DNS == "" {
		r.snapshot, err = clusterdns.Load(ctx, r.cluster, clusterdns.Selection{}, clusterdns.Scope{Clients: clients})
	}
	return err
}

// Gather looks at the etcd behind one of the Services of LoadDNS, or behind the one whose members that only selects.
// What it cannot read is no error, unless it finds no member.
// It starts over if a member goes meanwhile, since DNS is then right to have forgotten it.
func (r *Reader) Gather(ctx context.Context, service *corev1.Service) (*Facts, error) {
	selector := r.selectorFor(service)
	pods, err := r.listPods(ctx, service.Namespace, selector)
	for looks := 1; err == nil; looks++ {
		var facts *Facts
		if facts, err = r.look(ctx, service, pods); err != nil {
			break
		}
		if pods, err = r.listPods(ctx, service.Namespace, selector); err != nil {
			break
		}
		gone := facts.PodNames(func(m *Member) bool { return !m.isAmong(pods) })
		switch {
		case gone == "":
			return facts, nil
		case looks == maxLooks:
			facts.Notes = append(facts.Notes, "These pods went during the check, so findings about them may be wrong: "+gone+".")
			return facts, nil
		}
	}
	return nil, err
}

// selectorFor returns the Service's own label selector if that finds all its members, since a namespace may
// have thousands of other pods. Otherwise it returns the empty selector.
func (r *Reader) selectorFor(service *corev1.Service) string {
	pods, selector := r.namespacePods[service.Namespace], labels.SelectorFromValidatedSet(service.Spec.Selector)
	for i := range pods {
		if pods[i].Spec.Subdomain == service.Name && !selector.Matches(labels.Set(pods[i].Labels)) {
			return ""
		}
	}
	if namingService(service, pods) != service.Name {
		return ""
	}
	return selector.String()
}

func (r *Reader) podsOf(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	pods, listed := r.namespacePods[namespace]
	if listed {
		return pods, nil
	}
	pods, err := r.listPods(ctx, namespace, "")
	if err == nil {
		r.namespacePods[namespace] = pods
	}
	return pods, err
}

func (r *Reader) listPods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := kube.Read(ctx, "list the pods of namespace "+namespace, func() (*corev1.PodList, error) {
		return r.cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
