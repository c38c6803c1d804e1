package installation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/replica"
)

const (
	// sampleSize pods are enough to see which ranges a cluster's pods are in.
	sampleSize = 500

	// defaultReplicas is kubeadm's number, for when stock is at 0 and nothing recorded what it had.
	defaultReplicas = 2
)

// A census describes the cluster's pods without fetching them all.
type census struct {
	count     int64
	addresses []netip.Addr // a sample
}

func (c *Cluster) takeCensus(ctx context.Context, svc *corev1.Service) (census, error) {
	page, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: sampleSize})
	if err != nil {
		return census{}, fmt.Errorf("counting pods: %w", err)
	}
	result := census{count: int64(len(page.Items))}
	if page.RemainingItemCount != nil {
		result.count += *page.RemainingItemCount
	}
	// A whole page can be host-network pods.
	serving, err := replica.List(ctx, c.Client, svc)
	if err != nil {
		return census{}, err
	}
	for _, r := range serving {
		page.Items = append(page.Items, *r.Pod)
	}
	for _, pod := range page.Items {
		for _, ip := range pod.Status.PodIPs {
			if addr, err := netip.ParseAddr(ip.IP); err == nil && !pod.Spec.HostNetwork {
				result.addresses = append(result.addresses, addr)
			}
		}
	}
	return result, nil
}

// A Plan is the installation as it should be, given the stock configuration of today.
type Plan struct {
	*State
	StockSource Source
	Pods        int64
	Notes       []string // on the Corefile
	inStep      bool     // the present Corefile differs from the new one in layout and comments at most
	edited      bool     // the present copy has edits that the new one lacks

	Corefile     *corefile.File
	newRecord    record
	NewConfigMap *corev1.ConfigMap
}

func (c *Cluster) Plan(ctx context.Context, s *State) (*Plan, error) {
	if s.Stock == nil {
		return nil, s.ErrStockGone()
	}
	stock, err := c.ReadSource(ctx, s.Service, s.Stock)
	if err != nil {
		return nil, err
	}
	census, err := c.takeCensus(ctx, s.Service)
	if err != nil {
		return nil, err
	}
	p := &Plan{State: s, StockSource: stock, Pods: census.count}
	// Once recorded, the number stands: stock may have been scaled up since for some other reason.
	p.newRecord = record{s.Stock.Name, cmp.Or(s.Record.StockReplicas, Replicas(s.Stock), defaultReplicas)}

	var previous *corefile.File
	if s.ConfigMap != nil {
		if previous, err = stock.Parse(s.ConfigMap, replica.DNSPort(s.Service, &s.Stock.Spec.Template.Spec)); err != nil {
			return nil, err
		}
	}
	if p.Corefile, p.Notes, err = stock.Corefile.WithPodptr(census.addresses, previous); err != nil {
		return nil, fmt.Errorf("the Corefile in ConfigMap %s/%s: %w", c.Namespace, stock.ConfigMap, err)
	}

	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: Name}}
	if s.ConfigMap != nil {
		cm = s.ConfigMap.DeepCopy()
	}
	cm.Data, cm.BinaryData = maps.Clone(stock.configMap.Data), stock.configMap.BinaryData
	cm.Data[stock.Key] = p.Corefile.String()
	hash := contentHash(cm, stock.Key, p.Corefile.Outline())
	if previous != nil {
		written, present := cm.Annotations[annotationCopy], contentHash(s.ConfigMap, stock.Key, previous.Outline())
		p.inStep = previous.HasPodptr() && previous.Outline() == p.Corefile.Outline()
		p.edited = written != "" && present != written && present != hash
	}
	p.newRecord.write(&cm.ObjectMeta)
	cm.Annotations[annotationCopy] = hash
	p.NewConfigMap = cm
	return p, nil
}

// NewDeployment returns the Deployment that runs image. An existing one keeps
// all else that it has, since the operator may have tuned it.
func (p *Plan) NewDeployment(image string) (*appsv1.Deployment, replica.Config, error) {
	d := p.Deployment.DeepCopy()
	if d == nil {
		d = p.cloneStock()
	}
	config, err := replica.FindConfig(&d.Spec.Template.Spec)
	if err != nil {
		return nil, config, fmt.Errorf("cannot find the Corefile of Deployment %s/%s: %w", d.Namespace, d.Name, err)
	}
	if Replicas(d) == 0 {
		d.Spec.Replicas = new(max(Replicas(p.Stock), p.newRecord.StockReplicas))
	}
	d.Spec.Paused = false
	p.newRecord.write(&d.ObjectMeta)

	pod := &d.Spec.Template
	pod.Spec.Containers[config.Container].Image = image
	// The volume follows stock's, whose items say which of the copied keys are files.
	volume := p.Stock.Spec.Template.Spec.Volumes[p.StockSource.Volume].ConfigMap.DeepCopy()
	volume.Name = Name
	pod.Spec.Volumes[config.Volume].ConfigMap = volume
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotationConfig, contentHash(p.NewConfigMap, p.StockSource.Key, p.Corefile.String()))
	return d, config, nil
}

func (p *Plan) cloneStock() *appsv1.Deployment {
	// Stock's own labels stay behind: kubeadm fails on finding two Deployments with k8s-app=kube-dns.
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Stock.Namespace, Name: Name},
		Spec:       *p.Stock.Spec.DeepCopy(),
	}
	metav1.SetMetaDataLabel(&d.Spec.Template.ObjectMeta, LabelRole, roleServing)
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{LabelRole: roleServing}}

	// kubeadm allows one pod to be unavailable, which is all of them where there is one.
	d.Spec.Strategy = appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("25%"))},
	}

	pod := &d.Spec.Template.Spec
	container := &pod.Containers[p.StockSource.Container]
	if len(container.Command) > 0 { // the stock image's path to its binary
		container.Command, container.Args = nil, slices.Concat(container.Command[1:], container.Args)
	}
	if container.ReadinessProbe == nil { // or the pod would get queries before it listens
		port := intstr.FromInt(replica.DNSPort(p.Service, pod))
		container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}}}
	}
	// The kernel refuses to run a binary with a file capability that the container lacks.
	if sc := container.SecurityContext; sc != nil && sc.Capabilities != nil && len(sc.Capabilities.Drop) > 0 && !slices.Contains(sc.Capabilities.Add, "NET_BIND_SERVICE") {
		sc.Capabilities.Add = append(sc.Capabilities.Add, "NET_BIND_SERVICE")
	}
	return d
}
