// Package installation reads and changes what the install command leaves in a cluster.
//
// The cluster's own ("stock") Deployment and ConfigMap are copied and never
// edited, but for the number of replicas. So a stock pod can always start, and
// kubeadm finds what it expects. Both Deployments' pods stand behind the one
// Service, and neither is scaled down before the other's pods answer.
package installation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/replica"
)

// UseStandalone ends each refusal that has no simpler remedy.
const UseStandalone = `run podptr beside cluster DNS instead (deploy/standalone; see "Platforms" in docs/install.md)`

// Cluster is the DNS of one cluster.
type Cluster struct {
	Client    kubernetes.Interface
	Dial      replica.Dialer
	Namespace string    // of cluster DNS
	Log       io.Writer // gets each step and warning
}

func (c *Cluster) Logf(format string, args ...any) { fmt.Fprintf(c.Log, format+"\n", args...) }

func (c *Cluster) deployments() appsv1client.DeploymentInterface {
	return c.Client.AppsV1().Deployments(c.Namespace)
}

func (c *Cluster) configMaps() corev1client.ConfigMapInterface {
	return c.Client.CoreV1().ConfigMaps(c.Namespace)
}

func (c *Cluster) pods() corev1client.PodInterface { return c.Client.CoreV1().Pods(c.Namespace) }

// State is what a command found when it began.
type State struct {
	Service     *corev1.Service
	Deployments []appsv1.Deployment // all of the namespace
	Stock       *appsv1.Deployment  // nil if it was deleted after the installation

	// The installation. Either object is nil if it does not exist, and the record is zero if neither does.
	Deployment *appsv1.Deployment
	ConfigMap  *corev1.ConfigMap
	Record     record
}

func (s *State) Installed() bool { return s.Deployment != nil || s.ConfigMap != nil }

func (s *State) ErrStockGone() error {
	return fmt.Errorf("the cluster's own DNS Deployment %s/%s no longer exists; create it again first (kubeadm: kubeadm init phase addon coredns)",
		s.Service.Namespace, s.Record.stock)
}

func (c *Cluster) Load(ctx context.Context) (*State, error) {
	svc, err := replica.FindService(ctx, c.Client, c.Namespace, "")
	if errors.Is(err, replica.ErrNoService) {
		return nil, fmt.Errorf("%w; give its namespace with -n, or %s", err, UseStandalone)
	} else if err != nil {
		return nil, err
	}
	list, err := c.deployments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	s := &State{Service: svc, Deployments: list.Items}

	if cm, err := c.configMaps().Get(ctx, Name, metav1.GetOptions{}); err == nil {
		s.ConfigMap = cm
		if s.Record, err = readRecord("ConfigMap", &cm.ObjectMeta); err != nil {
			return nil, err
		}
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	if s.Deployment = s.named(Name); s.Deployment != nil {
		if s.Record, err = readRecord("Deployment", &s.Deployment.ObjectMeta); err != nil {
			return nil, err
		}
	}

	if s.Installed() {
		s.Stock = s.named(s.Record.stock)
		return s, nil
	}
	s.Stock, err = s.findStock()
	return s, err
}

func (s *State) named(name string) *appsv1.Deployment {
	for i, d := range s.Deployments {
		if d.Name == name {
			return &s.Deployments[i]
		}
	}
	return nil
}

// findStock returns the Deployment behind the Service. Of several, as after a
// move from kube-dns, only one may have replicas.
func (s *State) findStock() (*appsv1.Deployment, error) {
	var all, running []string
	for _, d := range s.Deployments {
		if labels.SelectorFromSet(s.Service.Spec.Selector).Matches(labels.Set(d.Spec.Template.Labels)) {
			all = append(all, d.Name)
			if Replicas(&d) > 0 {
				running = append(running, d.Name)
			}
		}
	}
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("no Deployment runs the pods of Service %s/%s, so there is none to replace; %s", s.Service.Namespace, s.Service.Name, UseStandalone)
	case len(all) == 1:
		return s.named(all[0]), nil
	case len(running) == 1:
		return s.named(running[0]), nil
	}
	return nil, fmt.Errorf("several Deployments serve cluster DNS (%s); scale all but one to 0", strings.Join(all, ", "))
}

func Replicas(d *appsv1.Deployment) int32 { return ptr.Deref(d.Spec.Replicas, 1) }

// A Source is the configuration of a CoreDNS Deployment.
type Source struct {
	replica.Config
	configMap *corev1.ConfigMap
	Corefile  *corefile.File
}

func (c *Cluster) ReadSource(ctx context.Context, svc *corev1.Service, d *appsv1.Deployment) (Source, error) {
	pod := &d.Spec.Template.Spec
	config, err := replica.FindConfig(pod)
	if err != nil {
		return Source{}, fmt.Errorf("cannot find the Corefile of Deployment %s/%s: %w; %s", d.Namespace, d.Name, err, UseStandalone)
	}
	cm, err := c.configMaps().Get(ctx, config.ConfigMap, metav1.GetOptions{})
	if err != nil {
		return Source{}, fmt.Errorf("reading the Corefile of Deployment %s/%s: %w", d.Namespace, d.Name, err)
	}
	f, err := config.Parse(cm, replica.DNSPort(svc, pod))
	return Source{config, cm, f}, err
}
