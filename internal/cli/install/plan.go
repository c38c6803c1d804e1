package install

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
	dns, err := replica.List(ctx, c.Client, svc)
	if err != nil {
		return census{}, err
	}
	for _, r := range dns {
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

// A plan is the installation as it should be, given the stock configuration of today.
type plan struct {
	*state
	stockSource source
	pods        int64
	notes       []string // on the Corefile
	inStep      bool     // the present Corefile differs from the new one in layout and comments at most
	edited      bool     // the present copy has edits that the new one lacks

	corefile     *corefile.File
	newRecord    record
	newConfigMap *corev1.ConfigMap
}

func (c *Cluster) plan(ctx context.Context, s *state) (*plan, error) {
	if s.stock == nil {
		return nil, s.errStockGone()
	}
	stock, err := c.readSource(ctx, s.service, s.stock)
	if err != nil {
		return nil, err
	}
	census, err := c.takeCensus(ctx, s.service)
	if err != nil {
		return nil, err
	}
	p := &plan{state: s, stockSource: stock, pods: census.count}
	// Once recorded, the number stands: stock may have been scaled up since for some other reason.
	p.newRecord = record{s.stock.Name, cmp.Or(s.record.stockReplicas, replicas(s.stock), defaultReplicas)}

	var previous *corefile.File
	if s.configMap != nil {
		if previous, err = stock.Parse(s.configMap, replica.DNSPort(s.service, &s.stock.Spec.Template.Spec)); err != nil {
			return nil, err
		}
	}
	if p.corefile, p.notes, err = stock.corefile.WithPodptr(census.addresses, previous); err != nil {
		return nil, fmt.Errorf("the Corefile in ConfigMap %s/%s: %w", c.Namespace, stock.ConfigMap, err)
	}

	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}}
	if s.configMap != nil {
		cm = s.configMap.DeepCopy()
	}
	cm.Data, cm.BinaryData = maps.Clone(stock.configMap.Data), stock.configMap.BinaryData
	cm.Data[stock.Key] = p.corefile.String()
	hash := contentHash(cm, stock.Key, p.corefile.Outline())
	if previous != nil {
		written, present := cm.Annotations[annotationCopy], contentHash(s.configMap, stock.Key, previous.Outline())
		p.inStep = previous.HasPodptr() && previous.Outline() == p.corefile.Outline()
		p.edited = written != "" && present != written && present != hash
	}
	p.newRecord.write(&cm.ObjectMeta)
	cm.Annotations[annotationCopy] = hash
	p.newConfigMap = cm
	return p, nil
}

// newDeployment returns the Deployment that runs image. An existing one keeps
// all else that it has, since the operator may have tuned it.
func (p *plan) newDeployment(image string) (*appsv1.Deployment, replica.Config, error) {
	d := p.deployment.DeepCopy()
	if d == nil {
		d = p.cloneStock()
	}
	config, err := replica.FindConfig(&d.Spec.Template.Spec)
	if err != nil {
		return nil, config, fmt.Errorf("cannot find the Corefile of Deployment %s/%s: %w", d.Namespace, d.Name, err)
	}
	if replicas(d) == 0 {
		d.Spec.Replicas = new(max(replicas(p.stock), p.newRecord.stockReplicas))
	}
	d.Spec.Paused = false
	p.newRecord.write(&d.ObjectMeta)

	pod := &d.Spec.Template
	pod.Spec.Containers[config.Container].Image = image
	// The volume follows stock's, whose items say which of the copied keys are files.
	volume := p.stock.Spec.Template.Spec.Volumes[p.stockSource.Volume].ConfigMap.DeepCopy()
	volume.Name = name
	pod.Spec.Volumes[config.Volume].ConfigMap = volume
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotationConfig, contentHash(p.newConfigMap, p.stockSource.Key, p.corefile.String()))
	return d, config, nil
}

func (p *plan) cloneStock() *appsv1.Deployment {
	// Stock's own labels stay behind: kubeadm fails on finding two Deployments with k8s-app=kube-dns.
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.stock.Namespace, Name: name},
		Spec:       *p.stock.Spec.DeepCopy(),
	}
	metav1.SetMetaDataLabel(&d.Spec.Template.ObjectMeta, labelRole, roleServing)
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{labelRole: roleServing}}

	// kubeadm allows one pod to be unavailable, which is all of them where there is one.
	d.Spec.Strategy = appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("25%"))},
	}

	pod := &d.Spec.Template.Spec
	container := &pod.Containers[p.stockSource.Container]
	if len(container.Command) > 0 { // the stock image's path to its binary
		container.Command, container.Args = nil, slices.Concat(container.Command[1:], container.Args)
	}
	if container.ReadinessProbe == nil { // or the pod would get queries before it listens
		port := intstr.FromInt(replica.DNSPort(p.service, pod))
		container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}}}
	}
	// The kernel refuses to run a binary with a file capability that the container lacks.
	if sc := container.SecurityContext; sc != nil && sc.Capabilities != nil && len(sc.Capabilities.Drop) > 0 && !slices.Contains(sc.Capabilities.Add, "NET_BIND_SERVICE") {
		sc.Capabilities.Add = append(sc.Capabilities.Add, "NET_BIND_SERVICE")
	}
	return d
}
