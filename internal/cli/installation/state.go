package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/access"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// defaultReplicas is kubeadm's number, for when stock is at 0 and nothing recorded what it had.
const defaultReplicas = 2

// State is one reading of the objects that the commands change.
type State struct {
	Service     *corev1.Service
	Deployments []appsv1.Deployment // all of the namespace

	Original    *appsv1.Deployment // the cluster's own
	OriginalErr error              // why Original is nil, if it is

	// Name is that of the installation's Deployment and ConfigMap.
	Name string
	// The installation. Either object is nil if it does not exist, and the record is zero if neither does.
	Deployment *appsv1.Deployment
	ConfigMap  *corev1.ConfigMap
	record     record
}

// Installed reports whether anything of an installation exists.
func (s *State) Installed() bool { return s.Deployment != nil || s.ConfigMap != nil }

// OwnObjects returns those of the installation that exist.
func (s *State) OwnObjects() (objects []metav1.Object) {
	if s.Deployment != nil {
		objects = append(objects, s.Deployment)
	}
	if s.ConfigMap != nil {
		objects = append(objects, s.ConfigMap)
	}
	return objects
}

// Objects is like OwnObjects, with the stock Deployment before them.
func (s *State) Objects() []metav1.Object {
	if s.Original == nil {
		return s.OwnObjects()
	}
	return append([]metav1.Object{s.Original}, s.OwnObjects()...)
}

func (s *State) title() string { return "Deployment and ConfigMap " + s.Name }

func (s *State) deployment(of side) *appsv1.Deployment {
	if of == originalSide {
		return s.Original
	}
	return s.Deployment
}

// OriginalReplicas returns how many replicas stock had before podptr took its place. Once recorded,
// the number stands: stock may have been scaled up since for some other reason.
func (s *State) OriginalReplicas() int32 {
	noted, _ := strconv.ParseInt(s.Original.Annotations[annotationOriginalReplicas], 10, 32) // 0 if there is none
	return cmp.Or(s.record.originalReplicas, clusterdns.Replicas(s.Original), int32(max(noted, 0)), defaultReplicas)
}

// Standalone reports whether s is that of a podptr beside cluster DNS.
func (s *State) Standalone() bool { return s.Name == clusterdns.StandaloneName }

// InstallCommand returns the words of the command that makes or upgrades this kind of installation.
func (s *State) InstallCommand() string {
	if s.Standalone() {
		return "install --standalone"
	}
	return "install"
}

// Load finds cluster DNS, or the standalone if the user has named that, makes sure that the user
// has the permissions there, and reads its state.
func (c *Cluster) Load(ctx context.Context, needs Needs) (*State, error) {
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
func (c *Cluster) LoadEither(ctx context.Context, needs Needs) (*State, error) {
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

// OriginalIsSetAside reports whether an install has scaled the stock Deployment to 0, and left its note there.
func (s *State) OriginalIsSetAside() bool {
	return s.Original != nil && s.Original.Annotations[annotationNote] != ""
}

// TurnTo has c work on the standalone behind svc.
func (c *Cluster) TurnTo(svc *corev1.Service) {
	if c.Namespace, c.Service = svc.Namespace, svc.Name; svc.Namespace == clusterdns.StandaloneName {
		c.Service = ""
	}
}

// LoadStandalone reads the state of the standalone that install makes. Its Service is nil if there is none yet.
func (c *Cluster) LoadStandalone(ctx context.Context) (*State, error) {
	svc, err := c.Client.CoreV1().Services(c.Namespace).Get(ctx, clusterdns.StandaloneName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		svc, err = nil, nil
	}
	if err != nil {
		return nil, err
	}
	return c.read(ctx, svc)
}

// read reads the state behind svc, which is nil for a standalone that has no Service yet.
func (c *Cluster) read(ctx context.Context, svc *corev1.Service) (*State, error) {
	list, err := c.deployments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	s := &State{Service: svc, Name: Name, Deployments: list.Items}
	if svc == nil || clusterdns.IsStandalone(svc) {
		s.Name, s.OriginalErr = clusterdns.StandaloneName, errors.New("a standalone podptr replaces nothing")
		if svc != nil && !clusterdns.Installed(svc) { // its objects are a kustomization's
			return s, nil
		}
	}

	if cm, err := c.configMaps().Get(ctx, s.Name, metav1.GetOptions{}); err == nil {
		s.ConfigMap = cm
		if s.record, err = readRecord("ConfigMap", &cm.ObjectMeta); err != nil {
			return nil, err
		}
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	if s.Deployment = s.named(s.Name); s.Deployment != nil {
		if s.record, err = readRecord("Deployment", &s.Deployment.ObjectMeta); err != nil {
			return nil, err
		}
	}

	switch {
	case s.Standalone():
	case s.Installed():
		s.Original, s.OriginalErr = s.recordedOriginal()
	default:
		s.Original, s.OriginalErr = s.findOriginal()
	}
	return s, nil
}

func (s *State) recordedOriginal() (*appsv1.Deployment, error) {
	name := s.Service.Namespace + "/" + s.record.stock
	switch d := s.named(s.record.stock); {
	case d == nil:
		return nil, fmt.Errorf("the cluster's own DNS Deployment %s no longer exists; create it again first (kubeadm: kubeadm init phase addon coredns)", name)
	case !clusterdns.Selects(s.Service, d):
		return nil, fmt.Errorf("podptr was installed in place of Deployment %s, whose pods Service %s does not select; name their Service with --service", name, s.Service.Name)
	default:
		return d, nil
	}
}

func (s *State) named(name string) *appsv1.Deployment {
	for i, d := range s.Deployments {
		if d.Name == name {
			return &s.Deployments[i]
		}
	}
	return nil
}

// findOriginal returns the Deployment behind the Service. Of several, as after a move from kube-dns,
// it is the one that has replicas, or that an install has scaled to 0.
func (s *State) findOriginal() (*appsv1.Deployment, error) {
	var all, inUse []string
	for _, d := range s.Deployments {
		if clusterdns.Selects(s.Service, &d) {
			all = append(all, d.Name)
			if clusterdns.Replicas(&d) > 0 || d.Annotations[annotationNote] != "" {
				inUse = append(inUse, d.Name)
			}
		}
	}
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("no Deployment runs the pods of Service %s/%s, so there is none to replace; %s", s.Service.Namespace, s.Service.Name, UseStandalone)
	case len(all) == 1:
		return s.named(all[0]), nil
	case len(inUse) == 1:
		return s.named(inUse[0]), nil
	}
	return nil, fmt.Errorf("several Deployments could be cluster DNS (%s); give the right one replicas, and scale the others to 0", strings.Join(all, ", "))
}
