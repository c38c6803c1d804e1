package clusterdns

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/kube"
)

// defaultReplicas is kubeadm's number, for when the original is at 0 and nothing recorded what it had.
const defaultReplicas = 2

// Objects is one reading of the objects that the commands change.
type Objects struct {
	Namespace   string
	Service     *corev1.Service     // nil for a standalone that has none yet
	Deployments []appsv1.Deployment // all of the namespace

	Original    *appsv1.Deployment // the CoreDNS that the cluster had before install
	OriginalErr error              // why Original is nil, unless this is a standalone

	// Name is that of the installation's Deployment and ConfigMap.
	Name string
	// The installation. Either object is nil if it does not exist, and the record is zero if neither does.
	Deployment *appsv1.Deployment
	ConfigMap  *corev1.ConfigMap
	record     Record
}

// Installed reports whether anything of an installation exists.
func (s *Objects) Installed() bool { return s != nil && (s.Deployment != nil || s.ConfigMap != nil) }

// OwnObjects returns those of the installation that exist.
func (s *Objects) OwnObjects() (objects []metav1.Object) {
	if s.Deployment != nil {
		objects = append(objects, s.Deployment)
	}
	if s.ConfigMap != nil {
		objects = append(objects, s.ConfigMap)
	}
	return objects
}

// All is like OwnObjects, with the original Deployment before them.
func (s *Objects) All() []metav1.Object {
	if s.Original == nil {
		return s.OwnObjects()
	}
	return append([]metav1.Object{s.Original}, s.OwnObjects()...)
}

// Title names the objects of the installation.
func (s *Objects) Title() string { return "Deployment and ConfigMap " + s.Name }

// OriginalReplicas returns how many replicas the original had before podptr took its place. Once recorded,
// the number stands: it may have been scaled up since for some other reason.
func (s *Objects) OriginalReplicas() int32 {
	noted, _ := strconv.ParseInt(s.Original.Annotations[AnnotationOriginalReplicas], 10, 32) // 0 if there is none
	return cmp.Or(s.record.OriginalReplicas, Replicas(s.Original), int32(max(noted, 0)), defaultReplicas)
}

// ReplicasToRestore is how many the original needs to take over. If podptr was scaled up to meet the load, it has to meet that too.
func (s *Objects) ReplicasToRestore() int32 {
	return max(s.OriginalReplicas(), Replicas(s.Original), Replicas(s.Deployment))
}

// Standalone reports whether s is that of a podptr beside cluster DNS.
func (s *Objects) Standalone() bool { return s.Name == StandaloneName }

// OriginalIsSetAside reports whether an install has scaled the original Deployment to 0, and left its note there.
func (s *Objects) OriginalIsSetAside() bool {
	return s != nil && s.Original != nil && s.Original.Annotations[AnnotationNote] != ""
}

// ReadObjects reads the state behind svc, which is nil for a standalone that has no Service yet.
func ReadObjects(ctx context.Context, client kubernetes.Interface, namespace string, svc *corev1.Service) (*Objects, error) {
	list, err := kube.Read(ctx, "list the Deployments of namespace "+namespace, func() (*appsv1.DeploymentList, error) {
		return client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return nil, err
	}
	s := &Objects{Namespace: namespace, Service: svc, Name: Name, Deployments: list.Items}
	if svc == nil || IsStandalone(svc) {
		s.Name = StandaloneName
		if svc != nil && !MadeByInstall(svc) { // its objects are Helm's or a kustomization's
			return s, nil
		}
	}

	if cm, err := getConfigMap(ctx, client, namespace, s.Name); err == nil {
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

func (s *Objects) recordedOriginal() (*appsv1.Deployment, error) {
	name := s.Service.Namespace + "/" + s.record.Original
	switch d := s.named(s.record.Original); {
	case d == nil:
		return nil, fmt.Errorf("the original DNS Deployment %s no longer exists", name)
	case !Selects(s.Service, d):
		return nil, fmt.Errorf("podptr was installed in place of Deployment %s, whose pods Service %s does not select", name, s.Service.Name)
	default:
		return d, nil
	}
}

func (s *Objects) named(name string) *appsv1.Deployment {
	for i, d := range s.Deployments {
		if d.Name == name {
			return &s.Deployments[i]
		}
	}
	return nil
}

func (s *Objects) firstBehindService() *appsv1.Deployment {
	if i := slices.IndexFunc(s.Deployments, func(d appsv1.Deployment) bool { return Selects(s.Service, &d) }); i >= 0 {
		return &s.Deployments[i]
	}
	return nil
}

// findOriginal returns the Deployment behind the Service. Of several, as after a move from kube-dns,
// it is the one that has replicas, or that an install has scaled to 0.
func (s *Objects) findOriginal() (*appsv1.Deployment, error) {
	var all, inUse []string
	for _, d := range s.Deployments {
		if Selects(s.Service, &d) {
			all = append(all, d.Name)
			if Replicas(&d) > 0 || d.Annotations[AnnotationNote] != "" {
				inUse = append(inUse, d.Name)
			}
		}
	}
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("no Deployment runs the pods of Service %s/%s, so there is none to replace", s.Service.Namespace, s.Service.Name)
	case len(all) == 1:
		return s.named(all[0]), nil
	case len(inUse) == 1:
		return s.named(inUse[0]), nil
	}
	return nil, fmt.Errorf("several Deployments could be cluster DNS (%s)", strings.Join(all, ", "))
}

// Selects reports whether svc sends queries to d's pods.
func Selects(svc *corev1.Service, d *appsv1.Deployment) bool {
	return labels.SelectorFromSet(svc.Spec.Selector).Matches(labels.Set(d.Spec.Template.Labels))
}

// Replicas returns how many pods d wants, which is none if d is nil.
func Replicas(d *appsv1.Deployment) int32 {
	if d == nil {
		return 0
	}
	return ptr.Deref(d.Spec.Replicas, 1)
}
