package installation

import (
	"context"
	"fmt"
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// sampleSize pods are enough to see which ranges a cluster's pods are in.
const sampleSize = 500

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
	serving, err := clusterdns.ListReplicas(ctx, c.Client, svc)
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
	Pods        int64    // in the cluster
	Notes       []string // on the Corefile
	inStep      bool     // the present Corefile differs from the new one in layout and comments at most
	edited      bool     // the present copy has edits that the new one lacks

	corefile     *corefile.File
	newRecord    record
	newConfigMap *corev1.ConfigMap
}

// Plan works out the copy of stock's ConfigMap. It changes nothing.
func (c *Cluster) Plan(ctx context.Context, s *State) (*Plan, error) {
	if s.Stock == nil {
		return nil, s.StockErr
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
	p.newRecord = record{s.Stock.Name, s.StockReplicas()}

	var previous *corefile.File
	if s.ConfigMap != nil {
		if previous, err = stock.Parse(s.ConfigMap, clusterdns.DNSPort(s.Service, &s.Stock.Spec.Template.Spec)); err != nil {
			return nil, fmt.Errorf("%w; correct it with: kubectl -n %s edit configmap %s", err, c.Namespace, Name)
		}
	}
	if p.corefile, p.Notes, err = stock.Corefile.WithPodptr(census.addresses, previous); err != nil {
		return nil, fmt.Errorf("the Corefile in ConfigMap %s/%s: %w", c.Namespace, stock.ConfigMap, err)
	}

	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: Name}}
	if s.ConfigMap != nil {
		cm = s.ConfigMap.DeepCopy()
	}
	cm.Data, cm.BinaryData = maps.Clone(stock.object.Data), stock.object.BinaryData
	cm.Data[stock.Key] = p.corefile.String()
	hash := contentHash(cm, stock.Key, p.corefile.Outline())
	if previous != nil {
		written, present := cm.Annotations[annotationCopy], contentHash(s.ConfigMap, stock.Key, previous.Outline())
		p.inStep = previous.HasPodptr() && previous.Outline() == p.corefile.Outline()
		p.edited = written != "" && present != written && present != hash
	}
	p.newRecord.write(&cm.ObjectMeta)
	cm.Annotations[annotationCopy] = hash
	p.newConfigMap = cm
	return p, nil
}
