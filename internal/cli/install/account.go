package install

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/access"
	"github.com/podptr/podptr/internal/cli/installation"
)

var toRunPodptr = []access.Permission{
	{Verbs: "list watch", Resource: "pods", Everywhere: true},
	{Verbs: "list watch", Resource: "services", Everywhere: true},
}

// checkServiceAccount refuses if the pods could not read what podptr needs.
func checkServiceAccount(ctx context.Context, c *installation.Cluster, pod *corev1.PodSpec) error {
	account := cmp.Or(pod.ServiceAccountName, "default")
	denied, err := access.Denied(c.Namespace, toRunPodptr, func(a *authv1.ResourceAttributes) (bool, error) {
		review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authv1.SubjectAccessReview{Spec: authv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + c.Namespace + ":" + account,
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + c.Namespace, "system:authenticated"},
			ResourceAttributes: a,
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
	switch {
	case apierrors.IsForbidden(err):
		c.Logf("Warning: you may not review the permissions of ServiceAccount %s; if it lacks any, podptr will not sync.", account)
		return nil
	case len(denied) > 0:
		return fmt.Errorf("podptr needs ServiceAccount %s/%s to be allowed to %s; add that to its ClusterRole", c.Namespace, account, strings.Join(denied, " and "))
	}
	return err
}
