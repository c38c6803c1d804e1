package installation

import (
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// note is for whoever finds stock at 0 and wonders why.
const note = `Scaled to 0 by "kubectl podptr install": Deployment ` + Name + ` serves cluster DNS in its place. ` +
	`Edits to this Deployment's ConfigMap take effect only after "kubectl podptr install". ` +
	`"kubectl podptr uninstall" brings this Deployment back.`

// stockMarks are all that an installation changes on the stock Deployment.
type stockMarks struct {
	replicas            int32
	note, notedReplicas string // annotations, empty if absent
}

func marksOf(d *appsv1.Deployment) stockMarks {
	return stockMarks{Replicas(d), d.Annotations[annotationNote], d.Annotations[annotationStockReplicas]}
}

func (c *Cluster) mark(ctx context.Context, deployment string, m stockMarks) error {
	annotations := map[string]*string{annotationNote: &m.note, annotationStockReplicas: &m.notedReplicas}
	for key, value := range annotations {
		if *value == "" {
			annotations[key] = nil
		}
	}
	return c.patch(ctx, deployment, deploymentPatch{metadataPatch{Annotations: annotations}, map[string]int32{"replicas": m.replicas}})
}

// ScaleStock gives the stock Deployment n replicas. At 0, it has annotations that say why, and how
// many it had, in case the installation's own record is deleted.
func (j *Journal) ScaleStock(ctx context.Context, n int32) error {
	stock, svc := j.state.Stock.Name, j.state.Service
	from, to := marksOf(j.state.Stock), stockMarks{replicas: n}
	if n == 0 {
		to.note, to.notedReplicas = note, strconv.Itoa(int(j.state.StockReplicas()))
	}
	ch := change{
		doing:   fmt.Sprintf("Scaling Deployment %s from %d to %d", stock, from.replicas, n),
		undoing: fmt.Sprintf("scaling Deployment %s back to %d", stock, from.replicas),
		do:      func(ctx context.Context) error { return j.mark(ctx, stock, to) },
		undo:    func(ctx context.Context) error { return j.mark(ctx, stock, from) },
		inEffect: func(ctx context.Context) (bool, error) {
			now, err := j.deployments().Get(ctx, stock, metav1.GetOptions{})
			return err == nil && marksOf(now) != from, ignoreNotFound(err)
		},
	}
	switch {
	case n > from.replicas:
		ch.supports = stockSide
	case n < from.replicas:
		ch.afterUndo = func(ctx context.Context) error {
			_, err := j.AwaitRollout(ctx, svc, stock) // before podptr's pods go
			return err
		}
	default:
		ch.doing, ch.undoing = "Updating the annotations of Deployment "+stock, "restoring the annotations of Deployment "+stock
	}
	if from == to {
		return nil
	}
	return j.apply(ctx, ch)
}
