// Package deploy goes from a snapshot of cluster DNS to the objects of an installation as they should be,
// or to the reasons why a command must not write them. It does no I/O; package txn does the writing.
package deploy

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// A Plan is the replacement of cluster DNS as it should be, given the original's configuration of today.
type Plan struct {
	*clusterdns.Objects
	OriginalSource *clusterdns.Source
	Notes          []string // on the Corefile
	Edited         bool     // the present copy has edits that the new one lacks

	inStep       bool // the present Corefile differs from the new one in layout and comments at most
	corefile     *corefile.File
	newRecord    clusterdns.Record
	newConfigMap *corev1.ConfigMap
}

// NewPlan works out the copy of the original's ConfigMap.
func NewPlan(snapshot *clusterdns.Snapshot) (_ *Plan, err error) {
	server, found := snapshot.ClusterDNS.Get()
	if !found {
		return nil, snapshot.ClusterDNS.Why()
	}
	s, original := server.Objects.Value(), server.OriginalSource
	switch {
	case s == nil:
		return nil, server.Objects.Why()
	case s.Original == nil:
		return nil, s.OriginalErr
	case original.Object == nil:
		return nil, fmt.Errorf("cannot find the Corefile of Deployment %s/%s: %w", s.Namespace, s.Original.Name, original.Err)
	case original.Err != nil:
		return nil, original.Err
	}
	p := &Plan{Objects: s, OriginalSource: original}
	p.newRecord = clusterdns.Record{Original: s.Original.Name, OriginalReplicas: s.OriginalReplicas()}

	var previous *corefile.File
	if s.ConfigMap != nil {
		if previous, err = original.Parse(s.ConfigMap, original.Port); err != nil {
			return nil, err
		}
	}
	if p.corefile, p.Notes, err = original.Corefile.WithPodptr(slices.Concat(server.PodAddresses(), snapshot.PodSample.Value()), previous); err != nil {
		return nil, fmt.Errorf("the Corefile in ConfigMap %s/%s: %w", s.Service.Namespace, original.ConfigMap, err)
	}

	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Service.Namespace, Name: clusterdns.Name}}
	if s.ConfigMap != nil {
		cm = s.ConfigMap.DeepCopy()
	}
	cm.Data, cm.BinaryData = maps.Clone(original.Object.Data), original.Object.BinaryData
	cm.Data[original.Key] = p.corefile.String()
	hash := clusterdns.ContentHash(cm, original.Key, p.corefile.Outline())
	if previous != nil {
		written, present := clusterdns.CopyHash(cm), clusterdns.ContentHash(s.ConfigMap, original.Key, previous.Outline())
		p.inStep = previous.HasPodptr() && previous.Outline() == p.corefile.Outline()
		p.Edited = written != "" && present != written && present != hash
	}
	p.newRecord.Write(&cm.ObjectMeta)
	cm.Annotations[clusterdns.AnnotationCopy] = hash
	p.newConfigMap = cm
	return p, nil
}
