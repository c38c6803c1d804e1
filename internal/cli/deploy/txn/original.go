package txn

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// note is for whoever finds the original at 0 and wonders why.
const note = `Scaled to 0 by "kubectl podptr install": Deployment ` + clusterdns.Name + ` serves cluster DNS in its place. ` +
	`Edits to this Deployment's ConfigMap take effect only after "kubectl podptr install". ` +
	`"kubectl podptr uninstall" brings this Deployment back.`

// originalMarks are all that an installation changes on the original Deployment.
type originalMarks struct {
	replicas            int32
	note, notedReplicas string // annotations, empty if absent
}

func marksOf(d *appsv1.Deployment) originalMarks {
	return originalMarks{clusterdns.Replicas(d), d.Annotations[clusterdns.AnnotationNote], d.Annotations[clusterdns.AnnotationOriginalReplicas]}
}

func (j *Journal) mark(ctx context.Context, m originalMarks) error {
	annotations := map[string]*string{clusterdns.AnnotationNote: &m.note, clusterdns.AnnotationOriginalReplicas: &m.notedReplicas}
	for key, value := range annotations {
		if *value == "" {
			annotations[key] = nil
		}
	}
	return j.write(ctx, func(ctx context.Context, now *clusterdns.Objects) error {
		patch := mergePatch{metadataPatch{ResourceVersion: now.Original.ResourceVersion, Annotations: annotations}, map[string]int32{"replicas": m.replicas}}
		original, err := j.deployments().Patch(ctx, now.Original.Name, types.MergePatchType, patch.bytes(), metav1.PatchOptions{})
		if err == nil {
			j.meant.Original, j.lastWrite = original, time.Now()
		}
		return err
	})
}

// ScaleOriginal gives the original Deployment n replicas. At 0, it has annotations that say why, and how
// many it had, in case the installation's own record is deleted.
func (j *Journal) ScaleOriginal(ctx context.Context, n int32) error {
	original := j.found.Original.Name
	from, to := marksOf(j.found.Original), originalMarks{replicas: n}
	if n == 0 {
		to.note, to.notedReplicas = note, strconv.Itoa(int(j.found.OriginalReplicas()))
	}
	if from == to {
		return nil
	}
	ch := change{
		doing:   fmt.Sprintf("Scaling Deployment %s from %d to %d", original, from.replicas, n),
		undoing: fmt.Sprintf("scaling Deployment %s back to %d", original, from.replicas),
		do:      func(ctx context.Context) error { return j.mark(ctx, to) },
		undo:    func(ctx context.Context) error { return j.mark(ctx, from) },
		inEffect: func(_ context.Context, now *clusterdns.Objects) (bool, error) {
			if have := clusterdns.Replicas(now.Original); now.Original == nil || have != from.replicas && have != n {
				return false, poll.Permanent(errors.New("somebody else has changed it too"))
			}
			return marksOf(now.Original) != from, nil
		},
	}
	switch {
	case n > from.replicas:
		ch.mustStay = j.supports(originalSide)
	case n < from.replicas:
		ch.afterUndo = func(ctx context.Context) error {
			_, err := j.awaitRollout(ctx, originalSide) // before podptr's pods go
			return err
		}
	default:
		ch.doing, ch.undoing = "Updating the annotations of Deployment "+original, "restoring the annotations of Deployment "+original
	}
	return j.apply(ctx, ch)
}

// AwaitOriginal waits until the original Deployment has the pods that it is meant to have, and each answers.
// f is their Corefile, or nil to go by readiness alone.
func (j *Journal) AwaitOriginal(ctx context.Context, f *corefile.File) error {
	return j.awaitServing(ctx, originalSide, f)
}
