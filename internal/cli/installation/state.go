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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/access"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// defaultReplicas is kubeadm's number, for when stock is at 0 and nothing recorded what it had.
const defaultReplicas = 2

// State is one reading of the objects that the commands change.
type State struct {
	Service     *corev1.Service
	Deployments []appsv1.Deployment // all of the namespace

	Stock    *appsv1.Deployment // the cluster's own
	StockErr error              // why Stock is nil, if it is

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
	if s.Stock == nil {
		return s.OwnObjects()
	}
	return append([]metav1.Object{s.Stock}, s.OwnObjects()...)
}

func (s *State) title() string { return "Deployment and ConfigMap " + s.Name }

func (s *State) deployment(of side) *appsv1.Deployment {
	if of == stockSide {
		return s.Stock
	}
	return s.Deployment
}

// StockReplicas returns how many replicas stock had before podptr took its place. Once recorded,
// the number stands: stock may have been scaled up since for some other reason.
func (s *State) StockReplicas() int32 {
	noted, _ := strconv.ParseInt(s.Stock.Annotations[annotationStockReplicas], 10, 32) // 0 if there is none
	return cmp.Or(s.record.stockReplicas, Replicas(s.Stock), int32(max(noted, 0)), defaultReplicas)
}

// Replicas returns how many pods d wants, which is none if d is nil.
func Replicas(d *appsv1.Deployment) int32 {
	if d == nil {
		return 0
	}
	return ptr.Deref(d.Spec.Replicas, 1)
}

// Load finds cluster DNS, makes sure that the user has the permissions there, and reads its state.
func (c *Cluster) Load(ctx context.Context, needs []access.Permission) (*State, error) {
	svc, findErr := clusterdns.FindService(ctx, c.Client, c.Namespace, c.Service)
	switch {
	case findErr == nil:
		c.Namespace = svc.Namespace
	case errors.Is(findErr, clusterdns.ErrNoService):
		return nil, fmt.Errorf("%w; name it with --service NAMESPACE/NAME", findErr)
	case !apierrors.IsForbidden(findErr):
		return nil, findErr
	}
	// A user who may not even find the Service is better served by the whole list.
	if err := cmp.Or(access.CheckUser(ctx, c.Client, cmp.Or(c.Namespace, metav1.NamespaceSystem), needs), findErr); err != nil {
		return nil, err
	}
	return c.read(ctx, svc)
}

func (c *Cluster) read(ctx context.Context, svc *corev1.Service) (*State, error) {
	list, err := c.deployments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	s := &State{Service: svc, Name: Name, Deployments: list.Items}

	if cm, err := c.configMaps().Get(ctx, Name, metav1.GetOptions{}); err == nil {
		s.ConfigMap = cm
		if s.record, err = readRecord("ConfigMap", &cm.ObjectMeta); err != nil {
			return nil, err
		}
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	if s.Deployment = s.named(Name); s.Deployment != nil {
		if s.record, err = readRecord("Deployment", &s.Deployment.ObjectMeta); err != nil {
			return nil, err
		}
	}

	if s.Installed() {
		s.Stock, s.StockErr = s.recordedStock()
	} else {
		s.Stock, s.StockErr = s.findStock()
	}
	return s, nil
}

func (s *State) recordedStock() (*appsv1.Deployment, error) {
	name := s.Service.Namespace + "/" + s.record.stock
	switch d := s.named(s.record.stock); {
	case d == nil:
		return nil, fmt.Errorf("the cluster's own DNS Deployment %s no longer exists; create it again first (kubeadm: kubeadm init phase addon coredns)", name)
	case !s.selects(d):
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

func (s *State) selects(d *appsv1.Deployment) bool {
	return labels.SelectorFromSet(s.Service.Spec.Selector).Matches(labels.Set(d.Spec.Template.Labels))
}

// findStock returns the Deployment behind the Service. Of several, as after a move from kube-dns,
// it is the one that has replicas, or that an install has scaled to 0.
func (s *State) findStock() (*appsv1.Deployment, error) {
	var all, inUse []string
	for _, d := range s.Deployments {
		if s.selects(&d) {
			all = append(all, d.Name)
			if Replicas(&d) > 0 || d.Annotations[annotationNote] != "" {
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
