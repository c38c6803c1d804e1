package clusterdns

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/corefile"
)

// MissingObjects returns a warning for each namespace or Service that podptr's options in f name, and that
// does not exist. It may be made later, but is more often misspelt. What the user may not read is taken to exist.
func MissingObjects(ctx context.Context, client kubernetes.Interface, f *corefile.File) (warnings []string) {
	for _, ref := range f.References() {
		missing := "namespace " + ref.Namespace
		_, err := client.CoreV1().Namespaces().Get(ctx, ref.Namespace, metav1.GetOptions{})
		if ref.Service != "" && !apierrors.IsNotFound(err) {
			missing = "Service " + ref.Namespace + "/" + ref.Service
			_, err = client.CoreV1().Services(ref.Namespace).Get(ctx, ref.Service, metav1.GetOptions{})
		}
		if apierrors.IsNotFound(err) {
			warnings = append(warnings, fmt.Sprintf("podptr's option %s names %s, which does not exist", ref.Option, missing))
		}
	}
	return warnings
}
