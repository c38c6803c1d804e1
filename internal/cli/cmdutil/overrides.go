package cmdutil

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// maxOverrides is far more than any pod's settings take.
const maxOverrides = 64 << 10

// Overrides is the value of --overrides: a strategic merge patch of a pod, as JSON. It is empty for none.
type Overrides string

// AddOverridesFlag gives cmd the flag --overrides.
func AddOverridesFlag(cmd *cobra.Command, o *Overrides) {
	cmd.Flags().StringVar((*string)(o), "overrides", "", "A strategic merge patch, in `JSON`, for every pod that the command makes, such as "+
		`'{"spec": {"imagePullSecrets": [{"name": "registry"}]}}'`)
}

// Check returns an error unless o is JSON that has only a pod's fields.
func (o Overrides) Check() error {
	_, err := o.patch(&corev1.PodTemplateSpec{})
	return err
}

// Apply patches a pod's metadata and spec. It leaves them as they are if it fails.
func (o Overrides) Apply(meta *metav1.ObjectMeta, spec *corev1.PodSpec) error {
	pod, err := o.patch(&corev1.PodTemplateSpec{ObjectMeta: *meta, Spec: *spec})
	if err != nil {
		return err
	}
	for _, c := range pod.Spec.Containers {
		if c.Image == "" {
			return fmt.Errorf("--overrides leaves a container %q without an image; the pod's own container is called %q", c.Name, spec.Containers[0].Name)
		}
	}
	if pod.Name != meta.Name || pod.Namespace != meta.Namespace {
		return errors.New("--overrides cannot change a pod's name or namespace")
	}
	// A patch puts the containers that it names first, but the commands know the pod's own by their places.
	place := func(c corev1.Container) uint {
		return uint(slices.IndexFunc(spec.Containers, func(own corev1.Container) bool { return own.Name == c.Name })) // -1, for a new one, comes last
	}
	slices.SortStableFunc(pod.Spec.Containers, func(a, b corev1.Container) int { return cmp.Compare(place(a), place(b)) })
	if len(pod.Spec.Containers) < len(spec.Containers) || pod.Spec.Containers[len(spec.Containers)-1].Name != spec.Containers[len(spec.Containers)-1].Name {
		return errors.New("--overrides cannot remove a container")
	}
	*meta, *spec = pod.ObjectMeta, pod.Spec
	return nil
}

// And returns overrides that do all that o and more do.
func (o Overrides) And(more Overrides) Overrides {
	merged, err := strategicpatch.StrategicMergePatch([]byte(cmp.Or(o, "{}")), []byte(more), corev1.Pod{})
	if err != nil { // o has not passed Check
		return more
	}
	return Overrides(merged)
}

func (o Overrides) patch(original *corev1.PodTemplateSpec) (*corev1.Pod, error) {
	if len(o) > maxOverrides {
		return nil, fmt.Errorf("--overrides has %d bytes, and the limit is %d", len(o), maxOverrides)
	}
	patch := []byte(strings.TrimPrefix(string(cmp.Or(o, "{}")), "\uFEFF")) // as "$(cat FILE)" gives one that Windows has saved
	if err := json.Unmarshal(patch, new(map[string]json.RawMessage)); err != nil {
		return nil, fmt.Errorf("--overrides is not a JSON object: %w", err)
	}
	text, err := json.Marshal(original)
	if err == nil {
		text, err = strategicpatch.StrategicMergePatch(text, patch, corev1.Pod{})
	}
	var pod corev1.Pod
	if err == nil {
		err = utilyaml.UnmarshalStrict(text, &pod)
	}
	if err != nil {
		return nil, fmt.Errorf("--overrides is not a patch of a pod: %w", err)
	}
	return &pod, nil
}
