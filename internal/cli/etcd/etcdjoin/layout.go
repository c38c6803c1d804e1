package etcdjoin

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/membership"
)

// Names without a [Layout.Prefix].
const (
	ServiceName = "etcd"
	SecretName  = "etcd-peer"
	SeedName    = "seed"
)

// Container is the name of etcd's container in a member's pod.
const Container = "etcd"

const (
	clientPort = 2379
	peerPort   = membership.EtcdPeerPort // by which podptr knows an etcd Service
)

// Layout describes the objects of an etcd cluster whose members verify each other's certificates.
type Layout struct {
	Namespace string
	// Prefix begins the name of every object, so that several clusters can share a namespace.
	Prefix string
	// Labels are on every object, and are the Service's selector.
	Labels map[string]string
	// Image has etcd on its PATH.
	Image string
	// Domain follows a member's name in its URLs. It is usually [Layout.ServiceDomain].
	Domain string
}

// ServiceName is the name of the headless Service.
func (l Layout) ServiceName() string { return l.Prefix + ServiceName }

// SecretName is the name of the Secret with the peer certificate.
func (l Layout) SecretName() string { return l.Prefix + SecretName }

// ServiceDomain is the domain under which cluster DNS names the members.
func (l Layout) ServiceDomain(clusterDomain string) string {
	return l.ServiceName() + "." + l.Namespace + ".svc." + clusterDomain
}

func (l Layout) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: l.Namespace, Labels: maps.Clone(l.Labels)}
}

func (l Layout) peerURL(member string) string {
	return fmt.Sprintf("https://%s.%s:%d", member, l.Domain, peerPort)
}

// Service returns the headless Service. It publishes members that are not ready, which is the most
// that can be done for them without podptr.
func (l Layout) Service() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: l.meta(l.ServiceName()),
		Spec: corev1.ServiceSpec{
			ClusterIP:                corev1.ClusterIPNone,
			Selector:                 maps.Clone(l.Labels),
			Ports:                    []corev1.ServicePort{{Name: "client", Port: clientPort}, {Name: "peer", Port: peerPort}},
			PublishNotReadyAddresses: true,
		},
	}
}

// Create makes what the members need: service, and a Secret of ca.crt, tls.crt and tls.key.
func (l Layout) Create(ctx context.Context, client kubernetes.Interface, service *corev1.Service, tls map[string][]byte) error {
	secret := &corev1.Secret{ObjectMeta: l.meta(l.SecretName()), Type: corev1.SecretTypeTLS, Data: tls}
	if _, err := client.CoreV1().Secrets(l.Namespace).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating the Secret: %w", err)
	}
	if _, err := client.CoreV1().Services(l.Namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating the Service: %w", err)
	}
	return nil
}

// PodSpec runs etcd as member, one of members, with further args. It has no init container, which
// would have the kubelet report the address before etcd starts, and so hide the race.
func (l Layout) PodSpec(member string, members []string, args ...string) corev1.PodSpec {
	var initial []string
	for _, m := range members {
		initial = append(initial, m+"="+l.peerURL(m))
	}
	return corev1.PodSpec{
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false), // etcd reads every variable that begins with ETCD_
		TerminationGracePeriodSeconds: new(int64(2)),
		Containers: []corev1.Container{{
			Name:    Container,
			Image:   l.Image,
			Command: []string{"etcd"},
			Args: append([]string{
				"--name=" + member,
				"--initial-cluster=" + strings.Join(initial, ","),
				"--initial-advertise-peer-urls=" + l.peerURL(member),
				fmt.Sprintf("--listen-peer-urls=https://0.0.0.0:%d", peerPort),
				"--peer-client-cert-auth",
				"--peer-trusted-ca-file=/tls/ca.crt",
				"--peer-cert-file=/tls/tls.crt",
				"--peer-key-file=/tls/tls.key",
			}, args...),
			VolumeMounts: []corev1.VolumeMount{{Name: "tls", MountPath: "/tls"}},
		}},
		Volumes: []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: l.SecretName()}}}},
	}
}
