package check

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/check/certfile"
	"github.com/podptr/podptr/internal/cli/check/etcdlog"
	"github.com/podptr/podptr/internal/cli/check/etcdpod"
	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/cli/mounts"
	"github.com/podptr/podptr/internal/cli/terminal"
	"github.com/podptr/podptr/internal/membership"
)

// An inquiry is all the evidence.
type inquiry struct {
	now      time.Time
	service  *corev1.Service
	domain   string // the cluster's, without a trailing dot
	members  []*member
	servers  []*server
	refusals []refusal
	notes    []string // what was checked, and what could not be
}

func (in *inquiry) note(format string, args ...any) {
	if note := terminal.Escape(fmt.Sprintf(format, args...)); !slices.Contains(in.notes, note) {
		in.notes = append(in.notes, note)
	}
}

// A member is a pod that is meant to be one. It is one in fact if reason is membership.Member.
type member struct {
	pod    *corev1.Pod
	reason membership.Reason
	addrs  []netip.Addr
	etcd   *etcdpod.Etcd // nil if its settings are not in the pod's spec
	// The hosts in its advertised URLs, or "" if they are unknown.
	peerHost, clientHost string
	// It presents accepting to the peers that dial it, dialling to those that it dials, and serving
	// to clients. The first two are both known or both nil, and usually the same.
	accepting, dialling, serving *certificate

	observations []observation
}

// name is the member's name in DNS, or the one that it would have as a member.
func (in *inquiry) name(m *member) string {
	return cmp.Or(m.pod.Spec.Hostname, m.pod.Name) + "." + in.zone(m)
}

// subdomain is the Service that names the member, which is another if the wrong one is being checked.
func (in *inquiry) subdomain(m *member) string { return cmp.Or(m.pod.Spec.Subdomain, in.service.Name) }

func (in *inquiry) zone(m *member) string {
	return in.subdomain(m) + "." + in.service.Namespace + ".svc." + in.domain
}

// shortNames are the names by which the search path finds a member, in the order of membership.AliasForms.
func (in *inquiry) shortNames(m *member) []string {
	var names []string
	for _, form := range membership.AliasForms {
		names = append(names, form.Of(strings.TrimSuffix(in.name(m), ".svc."+in.domain)))
	}
	return names
}

func (in *inquiry) ownNames(m *member) []string {
	return append([]string{in.name(m)}, in.shortNames(m)...)
}

// skipsSANCheck reports whether no member compares a peer's address with its certificate.
func (in *inquiry) skipsSANCheck() bool {
	return !slices.ContainsFunc(in.members, func(m *member) bool { return m.etcd == nil || !m.etcd.SkipsSANCheck() })
}

func gather(ctx context.Context, o options, connector connect.Connector, stdin io.Reader) (*inquiry, error) {
	// Local files first: a mistake in one should not wait for a cluster.
	var (
		given *certificate
		log   etcdlog.Summary
		err   error
	)
	if o.cert != "" {
		given = &certificate{origin: o.cert}
		if o.cert == "-" {
			given.origin = "standard input"
		}
		if given.Certificate, err = readInput("--cert", o.cert, stdin, certfile.Read); err != nil {
			return nil, err
		}
	}
	if o.log != "" {
		if log, err = readInput("--log", o.log, stdin, etcdlog.Read); err != nil {
			return nil, err
		}
	}

	c, err := connector()
	if err != nil {
		return nil, err
	}
	in := &inquiry{now: time.Now()}
	if in.service, err = findService(ctx, c, o.service); err != nil {
		return nil, err
	}
	pods, err := c.Client.CoreV1().Pods(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	objects := mounts.NewReader(c.Client.CoreV1(), c.Namespace)
	if err := in.findMembers(ctx, objects, pods.Items); err != nil {
		return nil, err
	}
	if o.secret != "" {
		if given, err = secretCertificate(ctx, objects, o.secret); err != nil {
			return nil, fmt.Errorf("--secret %s: %w", o.secret, err)
		}
	}
	in.findCertificates(ctx, given)
	if err := in.findServers(ctx, c, o.dns); err != nil {
		return nil, err
	}
	if err := in.observe(ctx); err != nil {
		return nil, err
	}
	if o.log != "" {
		in.traceRefusals(ctx, c, log, pods.Items)
	}
	return in, nil
}

func findService(ctx context.Context, c connect.Cluster, name string) (*corev1.Service, error) {
	services := c.Client.CoreV1().Services(c.Namespace)
	service, err := services.Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil:
		return service, nil
	case !apierrors.IsNotFound(err):
		return nil, fmt.Errorf("reading Service %s: %w", name, err)
	}
	hint := "choose another namespace with -n"
	if list, err := services.List(ctx, metav1.ListOptions{}); err == nil {
		var headless []string
		for _, s := range list.Items {
			if s.Spec.ClusterIP == corev1.ClusterIPNone {
				headless = append(headless, s.Name)
			}
		}
		if len(headless) > 0 {
			hint = "its headless Services are " + strings.Join(headless, ", ")
		}
	}
	return nil, fmt.Errorf("namespace %s has no Service %q; %s", c.Namespace, name, hint)
}

// findMembers takes the pods that the Service selects or that name it, so that a mistake on
// either side shows.
func (in *inquiry) findMembers(ctx context.Context, objects *mounts.Reader, pods []corev1.Pod) error {
	svc := in.service
	for i := range pods {
		pod := &pods[i]
		selected := len(svc.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(svc.Spec.Selector).Matches(labels.Set(pod.Labels))
		if !selected && pod.Spec.Subdomain != svc.Name {
			continue
		}
		m := &member{pod: pod, reason: membership.Check(pod, svc), addrs: sourceAddrs(pod, svc)}
		if m.reason == membership.Finished {
			in.note("Pod %s has finished, and is left out.", pod.Name)
			continue
		}
		if m.etcd = etcdpod.Find(ctx, objects, pod); m.etcd != nil {
			m.peerHost, m.clientHost = m.etcd.Host("initial-advertise-peer-urls"), m.etcd.Host("advertise-client-urls")
		}
		in.members = append(in.members, m)
	}
	// Backup and defragmentation jobs often carry the members' labels.
	if slices.ContainsFunc(in.members, func(m *member) bool { return m.etcd != nil }) {
		in.members = slices.DeleteFunc(in.members, func(m *member) bool {
			stranger := m.etcd == nil && m.pod.Spec.Subdomain == ""
			if stranger {
				in.note("Pod %s does not seem to run etcd, and is left out.", m.pod.Name)
			}
			return stranger
		})
	}
	if len(in.members) == 0 {
		return fmt.Errorf("no running pod is selected by Service %s/%s or has it as its subdomain", svc.Namespace, svc.Name)
	}
	slices.SortFunc(in.members, func(a, b *member) int { return cmp.Compare(a.pod.Name, b.pod.Name) })
	if in.skipsSANCheck() {
		in.note("The members are told to skip the check of a peer's address.")
	}
	return nil
}

// sourceAddrs are the addresses from which a pod dials its peers: those of the families in which
// the Service publishes them.
func sourceAddrs(pod *corev1.Pod, svc *corev1.Service) []netip.Addr {
	all := podAddrs(pod)
	published := slices.DeleteFunc(slices.Clone(all), func(addr netip.Addr) bool {
		family := corev1.IPv6Protocol
		if addr.Is4() {
			family = corev1.IPv4Protocol
		}
		return !slices.Contains(svc.Spec.IPFamilies, family)
	})
	if len(published) == 0 {
		return all
	}
	return published
}

func podAddrs(pod *corev1.Pod) []netip.Addr {
	texts := []string{pod.Status.PodIP}
	for _, ip := range pod.Status.PodIPs {
		texts = append(texts, ip.IP)
	}
	return parseAddrs(texts...)
}

// parseAddrs drops repeats and what is no address.
func parseAddrs(texts ...string) []netip.Addr {
	var addrs []netip.Addr
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil && !slices.Contains(addrs, addr.Unmap()) {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}
