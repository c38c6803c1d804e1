package txn

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
)

// Support creates the supporting objects of t's kind that are missing, and brings the others up to
// date. Where the cluster allows no priority, t's pods do without.
func (j *Journal) Support(ctx context.Context, t *deploy.Target) error {
	for _, s := range supportingOf(j.Dynamic, deploy.SupportingObjects(t.Kind()))[1:] {
		have, readErr := s.get(ctx)
		switch {
		case readErr != nil && !s.mayBeUnknown(readErr):
			return readErr
		case have != nil:
			if err := j.update(ctx, s, have); err != nil {
				return err
			}
			continue
		}
		err := j.apply(ctx, j.creating(s))
		pod := &t.Deployment.Spec.Template.Spec
		switch refused := s.optional() && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)); {
		case refused && pod.PriorityClassName == s.GetName() && !j.runsWithPriority(s.GetName()):
			j.logf("Warning: podptr's pods get no high priority, so a full node may evict them: %v", err)
			pod.PriorityClassName = ""
		case s.optional() && apierrors.IsAlreadyExists(err): // the user may create it, but not read it
			j.changes = j.changes[:len(j.changes)-1]
			j.logf("  it exists already: %v", readErr)
		case err != nil && !refused:
			return fmt.Errorf("creating %s: %w", s, err)
		}
	}
	return nil
}

// update brings s, which was read as before, up to date if install has made it. A user who
// may not is only warned: the trial pod shows whether podptr can do without.
func (j *Journal) update(ctx context.Context, s supporting, before *unstructured.Unstructured) error {
	after, err := updated(before, s.Object)
	if err != nil || after == nil {
		return err
	}
	// put writes the content of one version of the object over whichever is there now.
	put := func(version *unstructured.Unstructured) func(context.Context) error {
		return func(ctx context.Context) error {
			return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error {
				now, err := s.ours(ctx)
				if now != nil {
					now.Object[contentOf(now)] = version.Object[contentOf(now)]
					_, err = s.api.Update(ctx, now, metav1.UpdateOptions{})
				}
				return err
			})
		}
	}
	err = j.apply(ctx, change{
		doing: "Updating " + s.String(), undoing: "restoring " + s.String(), do: put(after), undo: put(before),
		inEffect: func(ctx context.Context, _ *clusterdns.Objects) (bool, error) {
			now, err := s.ours(ctx)
			return now != nil && !reflect.DeepEqual(now.Object[contentOf(now)], before.Object[contentOf(now)]), err
		},
	})
	if apierrors.IsForbidden(err) {
		j.logf("Warning: %s stays as it is: %v", s, err)
		return nil
	}
	return err
}

// contentOf names the field that has all of a supporting object that is ever updated.
func contentOf(object *unstructured.Unstructured) string {
	if object.GetKind() == "ClusterRole" {
		return "rules"
	}
	return "spec"
}

// updated returns have as [deploy.Update] changes it, or nil if it is not install's or needs no change.
func updated(have *unstructured.Unstructured, want deploy.Object) (*unstructured.Unstructured, error) {
	typed, err := scheme.Scheme.New(have.GroupVersionKind())
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(have.Object, typed)
	}
	if err != nil || !clusterdns.MadeByInstall(have) || !deploy.Update(typed.(deploy.Object), want, len(otherWriters(have, contentOf(have))) > 0) {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return &unstructured.Unstructured{Object: content}, err
}

// creating is the change that makes s.
func (j *Journal) creating(s supporting) change {
	return change{
		doing: "Creating " + s.String(), undoing: "deleting " + s.String(),
		do: func(ctx context.Context) error {
			return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error { return s.create(ctx) })
		},
		inEffect: func(ctx context.Context, _ *clusterdns.Objects) (bool, error) {
			have, err := j.deletable(ctx, s)
			return have != nil, err
		},
		undo: func(ctx context.Context) error {
			return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error { return s.remove(ctx) })
		},
	}
}

// runsWithPriority shows that a class exists, to a user who may not read it.
func (j *Journal) runsWithPriority(class string) bool {
	return j.found.Deployment != nil && j.found.Deployment.Spec.Template.Spec.PriorityClassName == class && j.foundCapacity.podptr.serving > 0
}
