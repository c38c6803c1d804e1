package lab

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The names of the objects in an etcd's namespace.
const (
	EtcdService = "etcd"
	EtcdSecret  = "etcd-peer"
)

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
	image   string
}

func etcdLabels() map[string]string { return map[string]string{"app": EtcdService} }

func fullDomain(namespace string) string { return EtcdService + "." + namespace + ".svc.cluster.local" }

// prepareEtcd makes the namespace, the image, the Secret and the Service.
func (c *Cluster) prepareEtcd(ctx context.Context, options EtcdOptions) (*etcdBase, error) {
	domain := fullDomain(options.Namespace)
	options.Version = cmp.Or(options.Version, Etcd37)
	options.Domain = cmp.Or(options.Domain, domain)
	if options.SANs == nil {
		options.SANs = []string{"*." + domain}
	}
	image, err := c.EtcdImage(ctx, options.Version)
	if err != nil {
		return nil, err
	}
	if err := c.CreateNamespace(ctx, options.Namespace); err != nil {
		return nil, err
	}
	data, err := c.CA.SecretData("etcd", options.SANs...)
	if err != nil {
		return nil, err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: EtcdSecret}, Type: corev1.SecretTypeTLS, Data: data}
	if _, err := c.Client.CoreV1().Secrets(options.Namespace).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: EtcdService},
		Spec: corev1.ServiceSpec{
			ClusterIP:                corev1.ClusterIPNone,
			Selector:                 etcdLabels(),
			Ports:                    []corev1.ServicePort{{Name: "client", Port: 2379}, {Name: "peer", Port: 2380}},
			PublishNotReadyAddresses: true,
		},
	}
	if options.EditService != nil {
		options.EditService(service)
	}
	if _, err := c.Client.CoreV1().Services(options.Namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	return &etcdBase{cluster: c, options: options, image: image}, nil
}

func (e *etcdBase) peerURL(member string) string {
	return "https://" + member + "." + e.options.Domain + ":2380"
}

// podSpec has no init container, which would have the kubelet report the address early and so hide the race.
func (e *etcdBase) podSpec(member string, members []string, args ...string) corev1.PodSpec {
	var initial []string
	for _, m := range members {
		initial = append(initial, m+"="+e.peerURL(m))
	}
	spec := corev1.PodSpec{
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(2)),
		Containers: []corev1.Container{{
			Name:    "etcd",
			Image:   e.image,
			Command: []string{"/usr/local/bin/etcd"},
			Args: append([]string{
				"--name=" + member,
				"--initial-cluster=" + strings.Join(initial, ","),
				"--initial-advertise-peer-urls=" + e.peerURL(member),
				"--listen-peer-urls=https://0.0.0.0:2380",
				"--peer-client-cert-auth",
				"--peer-trusted-ca-file=/tls/ca.crt",
				"--peer-cert-file=/tls/tls.crt",
				"--peer-key-file=/tls/tls.key",
			}, args...),
			VolumeMounts: []corev1.VolumeMount{{Name: "tls", MountPath: "/tls"}},
		}},
		Volumes: []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: EtcdSecret}}}},
	}
	if e.options.Nameserver != "" {
		spec.DNSPolicy = corev1.DNSNone
		spec.DNSConfig = &corev1.PodDNSConfig{
			Nameservers: []string{e.options.Nameserver},
			Searches:    []string{e.options.Namespace + ".svc.cluster.local", "svc.cluster.local", "cluster.local"},
			Options:     []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}},
		}
	}
	return spec
}

func (e *etcdBase) editPod(spec *corev1.PodSpec) {
	if e.options.EditPod != nil {
		e.options.EditPod(spec)
	}
}

// Close kills the members and deletes their namespace, without waiting for it to go.
func (e *etcdBase) Close() error {
	ctx, core := context.Background(), e.cluster.Client.CoreV1()
	if err := core.Namespaces().Delete(ctx, e.options.Namespace, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("removing etcd: %w", err)
	}
	return core.Pods(e.options.Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{})
}

// Refusals returns the lines of an etcd log that tell of a connection refused over a certificate.
// Two things are logged alike and left out: a connection that was merely cut, as when a peer stops,
// and a lookup that the member cancelled because it was stopping itself.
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
