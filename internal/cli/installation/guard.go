package installation

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/manifests"
)

// Guard returns a refusal, which may be nil, unless --force overrides it.
func (c *Cluster) Guard(refusal error) error {
	switch {
	case refusal == nil:
		return nil
	case c.Force:
		c.Logf("Warning: going ahead because of --force, although %v", refusal)
		return nil
	}
	return fmt.Errorf("%w\n--force goes ahead all the same", refusal)
}

// RefuseGitOps returns a refusal if Argo CD or Flux would revert a write to one of the objects. instead says what works there.
func RefuseGitOps(objects []metav1.Object, instead string) error {
	for _, object := range objects {
		if m := clusterdns.ManagerOf(object); m.Kind == clusterdns.GitOps {
			return fmt.Errorf("%s manages %s/%s and would revert the change. %s", m.Name, object.GetNamespace(), object.GetName(), instead)
		}
	}
	return nil
}

// RefuseEdits returns a refusal if the live Corefile has edits that stock's lacks, and that replacing or deleting it would lose.
func (c *Cluster) RefuseEdits(p *manifests.Plan) error {
	if !p.Edited {
		return nil
	}
	return fmt.Errorf("ConfigMap %s has edits besides podptr's options, which would be lost:\n%sTo keep them, make them in ConfigMap %s too: %s",
		clusterdns.Name, p.Drift(), p.OriginalSource.ConfigMap, c.KubectlHere("edit configmap "+p.OriginalSource.ConfigMap))
}
