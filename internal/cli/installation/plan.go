package installation

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// A Plan is the installation as it should be, given the stock configuration of today.
type Plan struct {
	*State
	OriginalSource Source
	Notes          []string // on the Corefile
	inStep         bool     // the present Corefile differs from the new one in layout and comments at most
	edited         bool     // the present copy has edits that the new one lacks

	corefile     *corefile.File
	newRecord    record
	newConfigMap *corev1.ConfigMap
}

// Plan works out the copy of stock's ConfigMap. It changes nothing.
func (c *Cluster) Plan(ctx context.Context, s *State) (*Plan, error) {
	if s.Original == nil {
		return nil, s.OriginalErr
	}
	stock, err := c.ReadSource(ctx, s.Service, s.Original)
	if err != nil {
		return nil, err
	}
	addresses, err := c.sampleAddresses(ctx, s.Service)
	if err != nil {
		return nil, err
	}
	p := &Plan{State: s, OriginalSource: stock}
	p.newRecord = record{s.Original.Name, s.OriginalReplicas()}

	var previous *corefile.File
	if s.ConfigMap != nil {
		if previous, err = stock.Parse(s.ConfigMap, clusterdns.DNSPort(s.Service, &s.Original.Spec.Template.Spec)); err != nil {
			return nil, fmt.Errorf("%w; correct it with: %s", err, c.KubectlHere("edit configmap "+Name))
		}
	}
	if p.corefile, p.Notes, err = stock.Corefile.WithPodptr(addresses, previous); err != nil {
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
		written, present := copyHash(cm), contentHash(s.ConfigMap, stock.Key, previous.Outline())
		p.inStep = previous.HasPodptr() && previous.Outline() == p.corefile.Outline()
		p.edited = written != "" && present != written && present != hash
	}
	p.newRecord.write(&cm.ObjectMeta)
	cm.Annotations[annotationCopy] = hash
	p.newConfigMap = cm
	return p, nil
}
