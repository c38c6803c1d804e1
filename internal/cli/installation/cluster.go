// Package installation reads and changes what the install command leaves in a cluster.
//
// The cluster's own ("stock") Deployment and ConfigMap are copied. Original's pod template and
// Corefile are never edited, so a stock pod can always start, and kubeadm finds what it expects.
// Both Deployments' pods stand behind the one Service, and neither is scaled down before the
// other's pods answer.
//
// A standalone installation has a Service of its own, and no stock beside it. The same steps and rules apply.
package installation

import (
	"context"
	"fmt"
	"io"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
)

// Cluster is the DNS of one cluster.
type Cluster struct {
	cmdutil.CommandLine
	Client kubernetes.Interface
	Dial   cmdutil.Dialer
	Log    io.Writer // gets each step and warning

	// Namespace and Service say where cluster DNS is, as far as the user has. Load fills in Namespace.
	Namespace, Service string
	// Force turns the refusals of [Cluster.Guard] into warnings.
	Force bool

	lockPrefix string // of the latest lock that was taken
}

// Describe reads cluster DNS and any standalone podptr, starting where the user has said.
func (c *Cluster) Describe(ctx context.Context) *clusterdns.Describer {
	return clusterdns.Describe(ctx, cmdutil.Cluster{CommandLine: c.CommandLine, Client: c.Client, Dial: c.Dial}, c.Namespace, c.Service)
}

// Logf tells the user one line.
func (c *Cluster) Logf(format string, args ...any) { fmt.Fprintf(c.Log, format+"\n", args...) }

// Command returns a kubectl podptr command line for this cluster's DNS, for the user to run.
func (c *Cluster) Command(args string) string {
	if c.Namespace != "" && c.Namespace != metav1.NamespaceSystem {
		args += " -n " + c.Namespace
	}
	if c.Service != "" {
		args += " --service " + c.Service
	}
	return c.PluginCommand(args)
}

// KubectlHere returns a kubectl command line for the namespace of this cluster's DNS.
func (c *Cluster) KubectlHere(args string) string { return c.Kubectl("-n " + c.Namespace + " " + args) }

func (c *Cluster) deployments() appsv1client.DeploymentInterface {
	return c.Client.AppsV1().Deployments(c.Namespace)
}

func (c *Cluster) configMaps() corev1client.ConfigMapInterface {
	return c.Client.CoreV1().ConfigMaps(c.Namespace)
}

func (c *Cluster) pods() corev1client.PodInterface { return c.Client.CoreV1().Pods(c.Namespace) }

// ReadSource follows a Deployment behind svc to its Corefile.
func (c *Cluster) ReadSource(ctx context.Context, svc *corev1.Service, d *appsv1.Deployment) (clusterdns.Source, error) {
	pod := &d.Spec.Template.Spec
	if _, err := clusterdns.FindConfig(pod); err != nil {
		return clusterdns.Source{}, fmt.Errorf("cannot find the Corefile of Deployment %s/%s: %w; %s", d.Namespace, d.Name, err, clusterdns.UseStandalone)
	}
	config, cm, err := clusterdns.ReadConfig(ctx, c.Client, d.Namespace, pod)
	if err != nil {
		return clusterdns.Source{}, fmt.Errorf("reading the Corefile of Deployment %s/%s: %w", d.Namespace, d.Name, err)
	}
	f, err := config.Parse(cm, clusterdns.DNSPort(svc, pod))
	return clusterdns.Source{Config: config, Corefile: f, Object: cm}, err
}
