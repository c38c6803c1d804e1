package clusterdns

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What an installation leaves in a cluster. Every later release must read it, so
// a change of meaning needs a new format. docs/commands.md describes it, and
// fakecluster's testdata/format-1.yaml freezes it.
const (
	Format = 1

	// Name is that of both the Deployment and the ConfigMap that replace the original CoreDNS.
	Name = "coredns-podptr"

	KeyPrefix = "podptr.github.io/"

	AnnotationFormat           = KeyPrefix + "format"
	AnnotationOriginal         = KeyPrefix + "stock-deployment"
	AnnotationOriginalReplicas = KeyPrefix + "stock-replicas"
	AnnotationCopy             = KeyPrefix + "copy-sha256"   // on the ConfigMap: shows up edits other than to podptr's options
	AnnotationConfig           = KeyPrefix + "config-sha256" // on the pod template: a new Corefile makes new pods

	// On the original Deployment, or a standalone's Service. An installation may lack both, and releases that do not know them do no harm.
	AnnotationNote = KeyPrefix + "note" // while it is at 0, beside AnnotationOriginalReplicas
	LabelLock      = KeyPrefix + "lock" // while a command runs
)

// LabelRole is on all that the install command makes. Later releases must go on reading its values.
const (
	LabelRole      = KeyPrefix + "role"
	RoleClusterDNS = "cluster-dns"
	RoleStandalone = "standalone"
	// RoleTrial is that of a trial pod, which the Service selects but never sends queries to.
	RoleTrial = "trial"
)

// MadeByInstall reports whether the install command has made object, or the Deployment that it is a pod of.
func MadeByInstall(object metav1.Object) bool {
	role := object.GetLabels()[LabelRole]
	return role == RoleClusterDNS || role == RoleStandalone
}

// A Record is what it takes to remove an installation. Both of its objects carry
// it, so that it outlives either.
type Record struct {
	Original         string
	OriginalReplicas int32
}

// Write puts the record on an object.
func (r Record) Write(meta *metav1.ObjectMeta) {
	metav1.SetMetaDataLabel(meta, LabelRole, RoleClusterDNS)
	metav1.SetMetaDataAnnotation(meta, AnnotationFormat, strconv.Itoa(Format))
	metav1.SetMetaDataAnnotation(meta, AnnotationOriginal, r.Original)
	metav1.SetMetaDataAnnotation(meta, AnnotationOriginalReplicas, strconv.Itoa(int(r.OriginalReplicas)))
}

func readRecord(kind string, meta *metav1.ObjectMeta) (Record, error) {
	object := fmt.Sprintf("%s %s/%s", kind, meta.Namespace, meta.Name)
	invalid := func(key, want string) error {
		return fmt.Errorf("%s: annotation %s is %q, but must be %s", object, key, meta.Annotations[key], want)
	}
	text, ok := meta.Annotations[AnnotationFormat]
	if !ok {
		return Record{}, fmt.Errorf("%s was not made by kubectl podptr (it lacks the annotation %s); rename or delete it", object, AnnotationFormat)
	}
	switch n, err := strconv.Atoi(text); {
	case err != nil || n < 1:
		return Record{}, invalid(AnnotationFormat, "a positive number")
	case n > Format:
		return Record{}, fmt.Errorf("%s has format %d, and this kubectl podptr knows formats up to %d; use a newer release", object, n, Format)
	}
	if meta.Labels[LabelRole] == RoleStandalone { // it has replaced nothing
		return Record{}, nil
	}
	original := meta.Annotations[AnnotationOriginal]
	if original == "" || original == Name {
		return Record{}, invalid(AnnotationOriginal, "the name of the original DNS Deployment")
	}
	replicas, err := strconv.ParseInt(meta.Annotations[AnnotationOriginalReplicas], 10, 32)
	if err != nil || replicas < 1 {
		return Record{}, invalid(AnnotationOriginalReplicas, "a positive number")
	}
	return Record{original, int32(replicas)}, nil
}

// CopyHash returns the hash that install has left on cm, which may be nil.
func CopyHash(cm *corev1.ConfigMap) string {
	if cm == nil {
		return ""
	}
	return cm.Annotations[AnnotationCopy]
}

// ContentHash is the SHA-256 of a ConfigMap's content, with corefile as the value of key.
func ContentHash(cm *corev1.ConfigMap, key, corefile string) string {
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
