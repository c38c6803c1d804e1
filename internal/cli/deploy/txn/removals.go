package txn

import (
	"context"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
