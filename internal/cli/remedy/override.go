package remedy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/podstatus"
)

// WithOverride adds to err the --overrides that fix it, if it is a [podstatus.Obstacle]. They include those that were given.
func WithOverride(err error, given cmdutil.Overrides) error {
	obstacle, ok := errors.AsType[*podstatus.Obstacle](err)
	if !ok {
		return err
	}
	// A pod's own types would add empty fields, which in a patch remove what is there.
	type container struct {
		Name      string                       `json:"name"`
		Resources map[string]map[string]string `json:"resources"`
	}
	var spec struct {
		Secrets     []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
		Tolerations []corev1.Toleration           `json:"tolerations,omitempty"`
		Containers  []container                   `json:"containers,omitempty"`
	}
	spec.Tolerations = obstacle.Tolerations
	if obstacle.PullSecret {
		spec.Secrets = []corev1.LocalObjectReference{{Name: "PULL_SECRET"}}
	}
	for _, name := range slices.Sorted(maps.Keys(obstacle.Resources)) {
		c := container{name, map[string]map[string]string{}}
		for _, demanded := range obstacle.Resources[name] {
			kind, resource, ok := strings.Cut(demanded, ".")
			if !ok { // a quota's "cpu" means "requests.cpu"
				kind, resource = "requests", demanded
			}
			c.Resources[kind] = labels.Merge(c.Resources[kind], labels.Set{resource: modestAmounts[kind+"."+resource]})
		}
		spec.Containers = append(spec.Containers, c)
	}
	text, _ := json.Marshal(spec) // strings cannot fail
	step := Override.Step().With("--overrides "+kube.ShellWord(string(given.And(cmdutil.Overrides(`{"spec":`+string(text)+`}`))))).
		Placeholder("PULL_SECRET", "the name of a Secret, in the pod's namespace, that has the registry's credentials").
		Placeholder(podstatus.UnknownTaint, "the key of the nodes' taint")
	return fmt.Errorf("%w%s", err, Problem{Fix: []Step{step}})
}

// modestAmounts are enough for a DNS pod, and for one of the test command's members.
var modestAmounts = map[string]string{"requests.cpu": "100m", "limits.cpu": "500m", "requests.memory": "70Mi", "limits.memory": "256Mi"}
