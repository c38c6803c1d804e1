package lab

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// EtcdSet is a StatefulSet named etcd, of three members with readiness probes. They serve clients
// with the peer certificate, and keep their data and logs across restarts. It needs etcd 3.5 or later.
type EtcdSet struct{ *etcdBase }

// Members are the names of the pods.
func (s *EtcdSet) Members() []string { return []string{"etcd-0", "etcd-1", "etcd-2"} }

func (s *EtcdSet) dir() string { return filepath.Join(runDir, "etcd", s.options.Namespace) }

// CreateEtcdSet creates the StatefulSet, and does not wait for it.
func (c *Cluster) CreateEtcdSet(ctx context.Context, options EtcdOptions) (*EtcdSet, error) {
	base, err := c.prepareEtcd(ctx, options)
	if err != nil {
		return nil, err
	}
	s := &EtcdSet{base}
	spec := s.layout.PodSpec("$(POD)", s.Members(),
		"--data-dir=/data/$(POD)",
		"--log-outputs=stderr,/data/$(POD).log",
		"--listen-client-urls=https://0.0.0.0:2379",
		"--advertise-client-urls=https://$(POD)."+s.layout.Domain+":2379",
		"--cert-file=/tls/tls.crt", "--key-file=/tls/tls.key",
		"--listen-metrics-urls=http://0.0.0.0:2381")
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: s.dir(), Type: new(corev1.HostPathDirectoryOrCreate)},
	}})
	etcd := &spec.Containers[0]
	etcd.VolumeMounts = append(etcd.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/data"})
	etcd.Env = []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	etcd.ReadinessProbe = &corev1.Probe{
		PeriodSeconds: 1,
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/health", Port: intstr.FromInt32(2381)}},
	}
	s.editPod(&spec)

	_, err = c.Client.AppsV1().StatefulSets(options.Namespace).Create(ctx, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "etcd"},
		Spec: appsv1.StatefulSetSpec{
			Replicas:            new(int32(3)),
			ServiceName:         EtcdService,
			PodManagementPolicy: appsv1.ParallelPodManagement, // no member is ready without a quorum
			Selector:            &metav1.LabelSelector{MatchLabels: s.layout.Labels},
			Template:            corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.layout.Labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	return s, err
}

// Close deletes the StatefulSet with its Service and Secret, and waits until the members have stopped.
func (s *EtcdSet) Close() error {
	ctx := context.Background()
	return errors.Join(s.cluster.Client.AppsV1().StatefulSets(s.options.Namespace).Delete(ctx, "etcd", metav1.DeleteOptions{}), s.remove(ctx))
}

// AwaitReady waits until all members are up to date and ready.
func (s *EtcdSet) AwaitReady(ctx context.Context) error {
	err := s.cluster.AwaitRollout(ctx, s.options.Namespace, "statefulset/etcd")
	if err != nil {
		log, logErr := s.Log()
		return errors.Join(fmt.Errorf("%w\n%s", err, tail(log)), logErr)
	}
	return nil
}

// Log returns all that the members have logged, in this life and earlier ones, and keeps a copy in [LogDir].
func (s *EtcdSet) Log() (string, error) {
	var all []byte
	for _, member := range s.Members() {
		log, err := os.ReadFile(filepath.Join(s.dir(), member+".log"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		all = append(all, log...)
	}
	return string(all), writeFile(logPath("etcd_"+s.options.Namespace), all)
}

// Client returns a client that knows all members by name, and verifies each one's certificate
// against its name. It resolves the names at nameserver.
func (s *EtcdSet) Client(nameserver string) (*clientv3.Client, error) {
	roots := x509.NewCertPool()
	roots.AddCert(s.cluster.CA.Certificate)
	var endpoints []string
	for _, member := range s.Members() {
		endpoints = append(endpoints, "https://"+member+"."+s.layout.Domain+":2379")
	}
	dialer := net.Dialer{Resolver: Resolver(nameserver), Timeout: time.Second}
	return clientv3.New(clientv3.Config{
		Endpoints: endpoints,
		TLS:       &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			// The node has no search path to complete a short name.
			member, _, _ := strings.Cut(addr, ".")
			return dialer.DialContext(ctx, "tcp", member+"."+s.layout.ServiceDomain(clusterDomain)+".:2379")
		})},
	})
}
