// Package manifests has the objects of an installation as they should be.
package manifests

import (
	"fmt"
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// A Plan is the installation as it should be, given the stock configuration of today.
type Plan struct {
	*clusterdns.Objects
	OriginalSource clusterdns.Source
	Notes          []string // on the Corefile
	inStep         bool     // the present Corefile differs from the new one in layout and comments at most
	Edited         bool     // the present copy has edits that the new one lacks

	corefile     *corefile.File
	newRecord    clusterdns.Record
	newConfigMap *corev1.ConfigMap
}

// NewPlan works out the copy of the original's ConfigMap. edit is the command that corrects the present copy.
func NewPlan(s *clusterdns.Objects, stock clusterdns.Source, addresses []netip.Addr, edit string) (_ *Plan, err error) {
	p := &Plan{Objects: s, OriginalSource: stock}
	p.newRecord = clusterdns.Record{Original: s.Original.Name, OriginalReplicas: s.OriginalReplicas()}

	var previous *corefile.File
	if s.ConfigMap != nil {
		if previous, err = stock.Parse(s.ConfigMap, clusterdns.DNSPort(s.Service, &s.Original.Spec.Template.Spec)); err != nil {
			return nil, fmt.Errorf("%w; correct it with: %s", err, edit)
		}
	}
	if p.corefile, p.Notes, err = stock.Corefile.WithPodptr(addresses, previous); err != nil {
		return nil, fmt.Errorf("the Corefile in ConfigMap %s/%s: %w", s.Service.Namespace, stock.ConfigMap, err)
	}

	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Service.Namespace, Name: clusterdns.Name}}
	if s.ConfigMap != nil {
		cm = s.ConfigMap.DeepCopy()
	}
	cm.Data, cm.BinaryData = maps.Clone(stock.Object.Data), stock.Object.BinaryData
	cm.Data[stock.Key] = p.corefile.String()
	hash := clusterdns.ContentHash(cm, stock.Key, p.corefile.Outline())
	if previous != nil {
		written, present := clusterdns.CopyHash(cm), clusterdns.ContentHash(s.ConfigMap, stock.Key, previous.Outline())
		p.inStep = previous.HasPodptr() && previous.Outline() == p.corefile.Outline()
		p.Edited = written != "" && present != written && present != hash
	}
	p.newRecord.Write(&cm.ObjectMeta)
	cm.Annotations[clusterdns.AnnotationCopy] = hash
	p.newConfigMap = cm
	return p, nil
}
