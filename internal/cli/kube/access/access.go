// Package access asks the API server about permissions, so that a command can make sure of all its
// steps, and of rolling them back, before it takes any.
package access

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/kube"
)

// A Permission is some verbs on a resource, written as in "kubectl auth can-i".
type Permission struct {
	Verbs, Resource string
	// Everywhere asks for all namespaces, or for a resource that is in none.
	Everywhere bool
	// Namespace, if set, is asked for in place of the command's own.
	Namespace string
}

// denied lists the permissions in namespace that review does not allow.
func denied(ctx context.Context, whose, namespace string, permissions []Permission, review func(*authv1.ResourceAttributes) (bool, error)) ([]string, error) {
	var lacking []string
	asked := map[string]bool{}
	for _, p := range permissions {
		resource, subresource, _ := strings.Cut(p.Resource, "/")
		resource, group, _ := strings.Cut(resource, ".")
		scope := cmp.Or(p.Namespace, namespace)
		where := "in " + scope
		if p.Everywhere {
			scope, where = metav1.NamespaceAll, "in all namespaces"
		}
		var verbs []string
		for verb := range strings.FieldsSeq(p.Verbs) {
			one := verb + " " + p.Resource + " " + where
			if asked[one] {
				continue
			}
			asked[one] = true
			allowed, err := kube.Read(ctx, "review "+whose, func() (bool, error) {
				return review(&authv1.ResourceAttributes{Namespace: scope, Verb: verb, Group: group, Resource: resource, Subresource: subresource})
			})
			if err != nil {
				return nil, err
			}
			if !allowed {
				verbs = append(verbs, verb)
			}
		}
		if len(verbs) > 0 {
			lacking = append(lacking, fmt.Sprintf("%s %s %s", strings.Join(verbs, ", "), p.Resource, where))
		}
	}
	return lacking, nil
}

// UserLacks lists the permissions in namespace that the user lacks.
func UserLacks(ctx context.Context, client kubernetes.Interface, namespace string, permissions []Permission) ([]string, error) {
	return denied(ctx, "your permissions", namespace, permissions, func(a *authv1.ResourceAttributes) (bool, error) {
		review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authv1.SelfSubjectAccessReview{Spec: authv1.SelfSubjectAccessReviewSpec{ResourceAttributes: a}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}

// CheckUser returns an error that lists what UserLacks does.
func CheckUser(ctx context.Context, client kubernetes.Interface, namespace string, permissions []Permission) error {
	lacking, err := UserLacks(ctx, client, namespace, permissions)
	if len(lacking) > 0 {
		return fmt.Errorf("you lack permission to:\n  %s", strings.Join(lacking, "\n  "))
	}
	return err
}

// AccountLacks lists the permissions that a ServiceAccount lacks.
func AccountLacks(ctx context.Context, client kubernetes.Interface, namespace, account string, permissions []Permission) ([]string, error) {
	return denied(ctx, "the permissions of ServiceAccount "+namespace+"/"+account, namespace, permissions, func(a *authv1.ResourceAttributes) (bool, error) {
		review, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authv1.SubjectAccessReview{Spec: authv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + namespace + ":" + account,
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace, "system:authenticated"},
			ResourceAttributes: a,
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}
