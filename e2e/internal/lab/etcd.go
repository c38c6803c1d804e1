package lab

import (
	"cmp"
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
)

// The names of the objects in an etcd's namespace.
const (
	EtcdService = etcdjoin.ServiceName
	EtcdSecret  = etcdjoin.SecretName
)

const clusterDomain = "cluster.local"

// EtcdOptions describe an etcd cluster whose members verify each other's certificates.
type EtcdOptions struct {
	// Namespace is made if need be, and holds one etcd cluster.
	Namespace string
	// Version defaults to [Etcd37].
	Version EtcdVersion
	// Nameserver replaces cluster DNS for the members. Their search path stays the usual one.
	Nameserver string
	// SANs default to *.etcd.NAMESPACE.svc.cluster.local alone. For none, give an empty slice.
	SANs []string
	// Domain follows a member's name in its URLs. It defaults to etcd.NAMESPACE.svc.cluster.local.
	Domain string
	// EditService may change the headless Service, which publishes addresses that are not ready.
	EditService func(*corev1.Service)
	// EditPod may change each member's pod.
	EditPod func(*corev1.PodSpec)
}

// etcdBase is what a cluster of bare pods and a StatefulSet share.
type etcdBase struct {
	cluster *Cluster
	options EtcdOptions
	layout  etcdjoin.Layout
}

// prepareEtcd makes the namespace, the image, the Secret and the Service.
func (c *Cluster) prepareEtcd(ctx context.Context, options EtcdOptions) (_ *etcdBase, err error) {
	layout := etcdjoin.Layout{Namespace: options.Namespace, Labels: map[string]string{"app": EtcdService}}
	options.Version = cmp.Or(options.Version, Etcd37)
	layout.Domain = cmp.Or(options.Domain, layout.ServiceDomain(clusterDomain))
	if options.SANs == nil {
		options.SANs = []string{"*." + layout.ServiceDomain(clusterDomain)}
	}
	if layout.Image, err = c.EtcdImage(ctx, options.Version); err != nil {
		return nil, err
	}
	if err := c.CreateNamespace(ctx, options.Namespace); err != nil {
		return nil, err
	}
	tls, err := c.CA.SecretData("etcd", options.SANs...)
	if err != nil {
		return nil, err
	}
	service := layout.Service()
	if options.EditService != nil {
		options.EditService(service)
	}
	return &etcdBase{cluster: c, options: options, layout: layout}, layout.Create(ctx, c.Client, service, tls)
}

// editPod applies the options to a member's pod.
func (e *etcdBase) editPod(spec *corev1.PodSpec) {
	if e.options.Nameserver != "" {
		spec.DNSPolicy = corev1.DNSNone
		spec.DNSConfig = &corev1.PodDNSConfig{
			Nameservers: []string{e.options.Nameserver},
			Searches:    []string{e.options.Namespace + ".svc." + clusterDomain, "svc." + clusterDomain, clusterDomain},
			Options:     []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}},
		}
	}
	if e.options.EditPod != nil {
		e.options.EditPod(spec)
	}
}

// remove deletes the namespace's pods, the Service and the Secret, and waits until the pods have stopped.
// The namespace can then have another etcd.
func (e *etcdBase) remove(ctx context.Context) error {
	core, namespace := e.cluster.Client.CoreV1(), e.options.Namespace
	return errors.Join(
		e.cluster.DeletePods(ctx, namespace, ""),
		core.Services(namespace).Delete(ctx, EtcdService, metav1.DeleteOptions{}),
		core.Secrets(namespace).Delete(ctx, EtcdSecret, metav1.DeleteOptions{}),
	)
}

// Refusals returns the lines of an etcd log that tell of a connection refused over a certificate.
// Two things are logged alike and left out: a connection that was merely cut, as when a peer stops,
// and a lookup that the member cancelled because it was stopping itself.
//
// It shares no code with the commands' reading of the log, so that it can judge them.
func Refusals(log string) []string {
	var refusals []string
	for line := range strings.Lines(log) {
		if strings.Contains(line, "operation was canceled") {
			continue
		}
		if strings.Contains(line, "rejected connection") && (strings.Contains(line, "tls: ") || strings.Contains(line, "x509: ")) {
			refusals = append(refusals, strings.TrimSpace(line))
		}
	}
	return refusals
}
