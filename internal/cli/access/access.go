// Package access asks the API server about permissions, so that a command can make sure of all its
// steps, and of undoing them, before it takes any.
package access

import (
	"context"
	"fmt"
	"strings"

	authv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// A Permission is some verbs on a resource, written as in "kubectl auth can-i".
type Permission struct {
	Verbs, Resource string
	// Everywhere asks for all namespaces, or for a resource that is in none.
	Everywhere bool
}

// Denied lists the permissions in namespace that review does not allow.
func Denied(namespace string, permissions []Permission, review func(*authv1.ResourceAttributes) (bool, error)) ([]string, error) {
	var denied []string
	for _, p := range permissions {
		resource, subresource, _ := strings.Cut(p.Resource, "/")
		resource, group, _ := strings.Cut(resource, ".")
		scope, where := namespace, "in "+namespace
		if p.Everywhere {
			scope, where = metav1.NamespaceAll, "in all namespaces"
		}
		var verbs []string
		for verb := range strings.FieldsSeq(p.Verbs) {
			allowed, err := review(&authv1.ResourceAttributes{Namespace: scope, Verb: verb, Group: group, Resource: resource, Subresource: subresource})
			if err != nil {
				return nil, fmt.Errorf("checking permissions: %w", err)
			}
			if !allowed {
				verbs = append(verbs, verb)
			}
		}
		if len(verbs) > 0 {
			denied = append(denied, fmt.Sprintf("%s %s %s", strings.Join(verbs, ", "), p.Resource, where))
		}
	}
	return denied, nil
}

// CheckUser returns an error that lists the permissions in namespace that the user lacks.
func CheckUser(ctx context.Context, client kubernetes.Interface, namespace string, permissions []Permission) error {
	denied, err := Denied(namespace, permissions, func(a *authv1.ResourceAttributes) (bool, error) {
		review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authv1.SelfSubjectAccessReview{Spec: authv1.SelfSubjectAccessReviewSpec{ResourceAttributes: a}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
	if len(denied) > 0 {
		return fmt.Errorf("you lack permission to:\n  %s", strings.Join(denied, "\n  "))
	}
	return err
}
