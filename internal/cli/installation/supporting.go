package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/manifests"
	"github.com/podptr/podptr/internal/poll"
)

// This file makes and removes the objects around a standalone's Deployment and ConfigMap. They serve no
// query by themselves, and one of them carries the lock, so that happens before and after a transaction.

// A surrounding is one such object, with the requests for its kind.
type surrounding struct {
	want   manifests.Object
	get    func(context.Context) (metav1.Object, error)
	create func(context.Context) error
	delete func(context.Context, metav1.DeleteOptions) error
}

func (s surrounding) String() string {
	return s.want.GetObjectKind().GroupVersionKind().Kind + " " + s.want.GetName()
}

type typedClient[T manifests.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func surroundingOf[T manifests.Object](api typedClient[T], want T) surrounding {
	return surrounding{
		want: want,
		get: func(ctx context.Context) (metav1.Object, error) {
			return api.Get(ctx, want.GetName(), metav1.GetOptions{})
		},
		create: func(ctx context.Context) error { _, err := api.Create(ctx, want, metav1.CreateOptions{}); return err },
		delete: func(ctx context.Context, options metav1.DeleteOptions) error {
			return api.Delete(ctx, want.GetName(), options)
		},
	}
}

func (c *Cluster) surroundings() (list []surrounding) {
	core, rbac := c.Client.CoreV1(), c.Client.RbacV1()
	for _, object := range manifests.SupportingObjects() {
		switch o := object.(type) {
		case *corev1.Namespace:
			list = append(list, surroundingOf(core.Namespaces(), o))
		case *corev1.Service:
			list = append(list, surroundingOf(core.Services(o.Namespace), o))
		case *corev1.ServiceAccount:
			list = append(list, surroundingOf(core.ServiceAccounts(o.Namespace), o))
		case *rbacv1.ClusterRole:
			list = append(list, surroundingOf(rbac.ClusterRoles(), o))
		case *rbacv1.ClusterRoleBinding:
			list = append(list, surroundingOf(rbac.ClusterRoleBindings(), o))
		case *policyv1.PodDisruptionBudget:
			list = append(list, surroundingOf(c.Client.PolicyV1().PodDisruptionBudgets(o.Namespace), o))
		case *schedulingv1.PriorityClass:
			list = append(list, surroundingOf(c.Client.SchedulingV1().PriorityClasses(), o))
		}
	}
	return list
}

// MakeSupportingObjects creates those that are missing. It makes none if one of the names is taken, but for a namespace's or a
// priority's. Where the cluster allows no priority, t's pods do without.
func (c *Cluster) MakeSupportingObjects(ctx context.Context, t *manifests.Target) error {
	var missing []surrounding
	for _, s := range c.surroundings() {
		_, isNamespace := s.want.(*corev1.Namespace)
		switch have, err := s.get(ctx); {
		case apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && s.optional():
			missing = append(missing, s)
		case err != nil:
			return err
		case have.GetDeletionTimestamp() != nil:
			return fmt.Errorf("%s is being deleted; try again when it has gone", s)
		case !clusterdns.Installed(have) && !isNamespace && !s.optional():
			return fmt.Errorf("%s was not made by kubectl podptr; rename or delete it", s)
		}
	}
	for _, s := range missing {
		c.Logf("Creating %s", s)
		switch err := s.create(ctx); {
		case s.optional() && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)):
			c.Logf("Warning: podptr's pods get no high priority, so a full node may evict them: %v", err)
			t.Deployment.Spec.Template.Spec.PriorityClassName = ""
		case err != nil:
			return fmt.Errorf("creating %s: %w", s, err)
		}
	}
	return nil
}

func (s surrounding) optional() bool {
	_, isPriority := s.want.(*schedulingv1.PriorityClass)
	return isPriority
}

// RemoveSupportingObjects deletes those that install made, and waits until they have gone. It does nothing while
// the standalone has a Deployment, a ConfigMap or a command that works on it. It runs on after ctx has ended.
func (c *Cluster) RemoveSupportingObjects(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), undoTimeout, errors.New("timed out"))
	defer cancel()
	// The namespace and the Service, which are made first, go last: the Service is how the commands find what is left.
	list := c.surroundings()
	for _, s := range slices.Concat(list[2:], list[:2]) {
		logged := false
		err := await(ctx, func() error {
			have, err := s.get(ctx)
			if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && s.optional() || err == nil && !clusterdns.Installed(have) {
				return nil
			}
			if err == nil && have.GetDeletionTimestamp() == nil {
				err = c.requireUnused(ctx, s)
			}
			if err == nil && have.GetDeletionTimestamp() == nil {
				if !logged {
					c.Logf("Deleting %s", s)
					logged = true
				}
				err = ignoreNotFound(s.delete(ctx, onlyAsRead(have)))
			}
			if err == nil {
				_, err = s.get(ctx)
			}
			return ignoreNotFound(cmp.Or(err, errors.New("it is still there")))
		})
		if errors.Is(err, errSharedNamespace) {
			c.Logf("Leaving %s, since %v.", s, err)
		} else if err != nil {
			return fmt.Errorf("removing %s: %w", s, err)
		}
	}
	return nil
}

var errSharedNamespace = errors.New("it has pods that are not podptr's")

// requireUnused returns a permanent error if anything but leftovers would go with s.
func (c *Cluster) requireUnused(ctx context.Context, s surrounding) error {
	now, err := c.LoadStandalone(ctx)
	switch {
	case err != nil:
		return err
	case now.Installed():
		return poll.Permanent(errors.New(now.Title() + " are still in use"))
	case now.Service != nil && now.Service.Labels[clusterdns.LabelLock] != "" && !c.heldLock(now.Service.Labels[clusterdns.LabelLock]):
		return poll.Permanent(errors.New("another command is changing the standalone"))
	}
	if _, isNamespace := s.want.(*corev1.Namespace); !isNamespace {
		return nil
	}
	pods, err := c.Client.CoreV1().Pods(s.want.GetName()).List(ctx, metav1.ListOptions{LabelSelector: "!" + clusterdns.LabelRole})
	if err == nil && len(pods.Items) > 0 {
		return poll.Permanent(errSharedNamespace)
	}
	return err
}
