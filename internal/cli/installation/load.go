package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/access"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/manifests"
)

// Load finds cluster DNS, or the standalone if the user has named that, makes sure that the user
// has the permissions there, and reads its state.
func (c *Cluster) Load(ctx context.Context, needs Needs) (*clusterdns.Objects, error) {
	svc, findErr := clusterdns.FindService(ctx, c.Client, c.Namespace, c.Service)
	permissions := needs.replacement
	switch {
	case findErr == nil:
		if c.Namespace = svc.Namespace; clusterdns.IsStandalone(svc) {
			permissions = needs.standalone
		}
	case errors.Is(findErr, clusterdns.ErrNoService):
		return nil, fmt.Errorf("%w; name it with --service NAMESPACE/NAME", findErr)
	case !apierrors.IsForbidden(findErr):
		return nil, findErr
	}
	// A user who may not even find the Service is better served by the whole list.
	if err := cmp.Or(access.CheckUser(ctx, c.Client, cmp.Or(c.Namespace, metav1.NamespaceSystem), permissions), findErr); err != nil {
		return nil, err
	}
	return c.read(ctx, svc)
}

// LoadEither is like Load. But unless the user has said where to look, it turns to the standalone
// if there is one and cluster DNS has nothing of an installation.
func (c *Cluster) LoadEither(ctx context.Context, needs Needs) (*clusterdns.Objects, error) {
	if c.Namespace != "" || c.Service != "" {
		return c.Load(ctx, needs)
	}
	if svc := clusterdns.FindStandalone(ctx, c.Client); svc != nil {
		cluster := *c
		s, err := cluster.Load(ctx, Needs{})
		if errors.Is(err, clusterdns.ErrNoService) || apierrors.IsForbidden(err) || err == nil && !s.Installed() && !s.OriginalIsSetAside() {
			c.TurnTo(svc)
		}
	}
	return c.Load(ctx, needs)
}

// TurnTo has c work on the standalone behind svc.
func (c *Cluster) TurnTo(svc *corev1.Service) {
	if c.Namespace, c.Service = svc.Namespace, svc.Name; svc.Namespace == clusterdns.StandaloneName {
		c.Service = ""
	}
}

// LoadStandalone reads the state of the standalone that install makes. Its Service is nil if there is none yet.
func (c *Cluster) LoadStandalone(ctx context.Context) (*clusterdns.Objects, error) {
	svc, err := c.Client.CoreV1().Services(c.Namespace).Get(ctx, clusterdns.StandaloneName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		svc, err = nil, nil
	}
	if err != nil {
		return nil, err
	}
	return c.read(ctx, svc)
}

func (c *Cluster) read(ctx context.Context, svc *corev1.Service) (*clusterdns.Objects, error) {
	return clusterdns.ReadObjects(ctx, c.Client, c.Namespace, svc)
}

// Plan works out the copy of stock's ConfigMap. It changes nothing.
func (c *Cluster) Plan(ctx context.Context, s *clusterdns.Objects) (*manifests.Plan, error) {
	if s.Original == nil {
		return nil, s.OriginalErr
	}
	stock, err := c.ReadSource(ctx, s.Service, s.Original)
	if err != nil {
		return nil, err
	}
	addresses, err := c.sampleAddresses(ctx, s.Service)
	if err != nil {
		return nil, err
	}
	return manifests.NewPlan(s, stock, addresses, c.KubectlHere("edit configmap "+clusterdns.Name))
}
