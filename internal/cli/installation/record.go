package installation

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// What an installation leaves in a cluster. Every later release must read it, so
// a change of meaning needs a new format. docs/commands.md describes it, and
// fakecluster's testdata/format-1.yaml freezes it.
const (
	format = 1

	// Name is that of both the Deployment and the ConfigMap that replace the cluster's own.
	Name = "coredns-podptr"

	prefix = "podptr.github.io/"

	annotationFormat           = prefix + "format"
	annotationOriginal         = clusterdns.AnnotationOriginal
	annotationOriginalReplicas = prefix + "stock-replicas"
	annotationCopy             = prefix + "copy-sha256"   // on the ConfigMap: shows up edits other than to podptr's options
	annotationConfig           = prefix + "config-sha256" // on the pod template: a new Corefile makes new pods

	// On the stock Deployment, or a standalone's Service. An installation may lack both, and releases that do not know them do no harm.
	annotationNote = prefix + "note" // while it is at 0, beside annotationOriginalReplicas
	labelLock      = prefix + "lock" // while a command runs
)

// A record is what it takes to undo an installation. Both of its objects carry
// it, so that it outlives either.
type record struct {
	stock            string
	originalReplicas int32
}

func (r record) write(meta *metav1.ObjectMeta) {
	metav1.SetMetaDataLabel(meta, clusterdns.LabelRole, clusterdns.RoleClusterDNS)
	metav1.SetMetaDataAnnotation(meta, annotationFormat, strconv.Itoa(format))
	metav1.SetMetaDataAnnotation(meta, annotationOriginal, r.stock)
	metav1.SetMetaDataAnnotation(meta, annotationOriginalReplicas, strconv.Itoa(int(r.originalReplicas)))
}

func readRecord(kind string, meta *metav1.ObjectMeta) (record, error) {
	object := fmt.Sprintf("%s %s/%s", kind, meta.Namespace, meta.Name)
	invalid := func(key, want string) error {
		return fmt.Errorf("%s: annotation %s is %q, but must be %s", object, key, meta.Annotations[key], want)
	}
	text, ok := meta.Annotations[annotationFormat]
	if !ok {
		return record{}, fmt.Errorf("%s was not made by kubectl podptr (it lacks the annotation %s); rename or delete it", object, annotationFormat)
	}
	switch n, err := strconv.Atoi(text); {
	case err != nil || n < 1:
		return record{}, invalid(annotationFormat, "a positive number")
	case n > format:
		return record{}, fmt.Errorf("%s has format %d, and this kubectl podptr knows formats up to %d; use a newer release", object, n, format)
	}
	if meta.Labels[clusterdns.LabelRole] == clusterdns.RoleStandalone { // it has replaced nothing
		return record{}, nil
	}
	stock := meta.Annotations[annotationOriginal]
	if stock == "" || stock == Name {
		return record{}, invalid(annotationOriginal, "the name of the cluster's own DNS Deployment")
	}
	replicas, err := strconv.ParseInt(meta.Annotations[annotationOriginalReplicas], 10, 32)
	if err != nil || replicas < 1 {
		return record{}, invalid(annotationOriginalReplicas, "a positive number")
	}
	return record{stock, int32(replicas)}, nil
}

// copyHash returns the hash that install has left on cm, which may be nil.
func copyHash(cm *corev1.ConfigMap) string {
	if cm == nil {
		return ""
	}
	return cm.Annotations[annotationCopy]
}

// contentHash is the SHA-256 of a ConfigMap's content, with corefile as the value of key.
func contentHash(cm *corev1.ConfigMap, key, corefile string) string {
	content := map[string]string{}
	for k, v := range cm.BinaryData {
		content[k] = string(v)
	}
	maps.Copy(content, cm.Data)
	content[key] = corefile

	var text []byte
	for _, k := range slices.Sorted(maps.Keys(content)) {
		text = fmt.Appendf(text, "%s %d %s\n", k, len(content[k]), content[k])
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
