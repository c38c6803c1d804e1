package txn

import (
	"context"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/kube"
)

// Removals returns the objects that uninstall would delete, each as "KIND [NAMESPACE/]NAME". logf gets any warning.
func Removals(ctx context.Context, cluster kube.Cluster, logf func(string, ...any), s *clusterdns.Objects) (names []string, err error) {
	c := site{cluster, s.Namespace, logf}
	add := func(kind string, object metav1.Object) {
		names = append(names, kind+" "+path.Join(object.GetNamespace(), object.GetName()))
	}
	pods, configMaps, err := c.listTrials(ctx)
	if err != nil {
		return nil, err
	}
	for i := range pods {
		add("Pod", &pods[i])
	}
	for i := range configMaps {
		add("ConfigMap", &configMaps[i])
	}
	if s.Deployment != nil {
		add("Deployment", s.Deployment)
	}
	if s.ConfigMap != nil {
		add("ConfigMap", s.ConfigMap)
	}
	others := deploy.EditWarningNames(s.Namespace)
	if s.Standalone() {
		others = inOrderOfRemoval()
	}
	for _, other := range supportingOf(c.Dynamic, others) {
		have, err := c.deletable(ctx, other)
		if err != nil {
			return nil, err
		}
		if have != nil {
			add(other.kind(), have)
		}
	}
	return names, nil
}

// sweep deletes a standalone's supporting objects, unless it has a Deployment or a ConfigMap.
func (j *Journal) sweep(ctx context.Context) error {
	var now *clusterdns.Objects
	if err := await(ctx, func() (err error) { now, err = j.read(ctx, j.found.Service); return err }); err != nil || now.Installed() {
		return err
	}
	for _, s := range supportingOf(j.Dynamic, inOrderOfRemoval()) {
		logged := false
		err := await(ctx, func() error {
			if have, err := j.deletable(ctx, s); have == nil {
				return err
			}
			if !logged {
				j.logf("Deleting %s", s)
				logged = true
			}
			if err := j.lock.check(ctx); err != nil {
				return err
			}
			return s.remove(ctx)
		})
		if err != nil {
			return fmt.Errorf("removing %s: %w\n  Fix: Run uninstall again to finish", s, err)
		}
	}
	return nil
}

// inOrderOfRemoval returns the supporting objects but for the namespace. The Service goes last, since
// it has the lock, and is how the commands find what is left.
func inOrderOfRemoval() []deploy.Object {
	all := supportingNames()
	return slices.Concat(all[2:], deploy.RetiredObjects(), all[1:2])
}

// deletable is like [supporting.ours]. An optional object that the user may not read stays, with a warning.
func (c site) deletable(ctx context.Context, s supporting) (*unstructured.Unstructured, error) {
	have, err := s.ours(ctx)
	if s.mayBeUnknown(err) {
		c.logf("Warning: %s stays, if there is one: %v", s, err)
		return nil, nil
	}
	return have, err
}
