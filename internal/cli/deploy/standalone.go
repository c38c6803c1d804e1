package deploy

import (
	"cmp"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// StandaloneOptions are what a standalone takes from the user and the cluster.
type StandaloneOptions struct {
	Image  string // empty to keep the installed one
	Domain string // empty if unknown
	// Kind is DirectOnly or ForwardingCapable.
	Kind clusterdns.Mode
	// Upstream is that of a forwarding-capable standalone. It is nil if cluster DNS is unknown; an installed standalone then keeps its own.
	Upstream *Upstream
}

// KindFor returns the kind that a standalone is to have: the one that the user asks for, unless
// that is UnknownMode; or else the one that it has; or else direct-only.
func KindFor(snapshot *clusterdns.Snapshot, asked clusterdns.Mode) clusterdns.Mode {
	s, exists := snapshot.Standalone.Get()
	switch {
	case asked != clusterdns.UnknownMode:
		return asked
	case !exists, s.Corefile() == nil && s.Deployment == nil:
		return clusterdns.DirectOnly
	case snapshot.HasNoDNSPods() && s.Corefile() != nil && s.Corefile().PassesOnTo() != nil && !HasEdits(s):
		return clusterdns.DirectOnly // its upstream is a Service without pods
	}
	return s.Mode
}

// HasEdits reports whether somebody has edited the Corefile of a standalone that install made, other than in podptr's options.
func HasEdits(s *clusterdns.Server) bool {
	live := s.OwnSource
	return live != nil && live.Corefile != nil && !isUnedited(live.Object, live.Corefile)
}

// StandaloneTarget returns the standalone as it should be, given its present state s. An existing Deployment keeps all that the
// operator may have tuned, and an edited Corefile stays unless the kind changes.
func StandaloneTarget(s *clusterdns.Objects, o StandaloneOptions) (*Target, error) {
	d, err := standaloneDeployment(s, o)
	if err != nil {
		return nil, err
	}
	config, err := clusterdns.FindConfig(&d.Spec.Template.Spec)
	if err != nil {
		return nil, fmt.Errorf("cannot find the Corefile of Deployment %s/%s: %w", d.Namespace, d.Name, err)
	}
	var present *corefile.File
	cm := s.ConfigMap.DeepCopy()
	if cm == nil {
		cm = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: config.ConfigMap, Labels: maps.Clone(d.Spec.Selector.MatchLabels)}, Data: map[string]string{}}
		markStandalone(cm)
	} else if present, err = config.Parse(cm, standalonePort); err != nil {
		return nil, err
	}
	f, changesKind := present, present != nil && kindOf(present) != o.Kind
	if present == nil || changesKind || isUnedited(cm, present) {
		if f, err = standaloneCorefile(present, o); err != nil {
			return nil, err
		}
		cm.Data[config.Key] = f.String()
		metav1.SetMetaDataAnnotation(&cm.ObjectMeta, clusterdns.AnnotationCopy, uneditedHash(f))
	}
	if present == nil || changesKind {
		fresh, _ := shipped[o.Kind]()
		d.Spec.Template.Spec.DNSPolicy = fresh.Spec.Template.Spec.DNSPolicy
	}
	t := newTarget(cm, d, f, config)
	t.Container().Image = cmp.Or(o.Image, t.Container().Image)
	return t, nil
}

func standaloneDeployment(s *clusterdns.Objects, o StandaloneOptions) (*appsv1.Deployment, error) {
	fresh, _ := shipped[o.Kind]()
	if s.Deployment == nil {
		if o.Image == "" {
			return nil, errNoImage(fresh.Name)
		}
		return fresh.DeepCopy(), nil
	}
	d := s.Deployment.DeepCopy()
	d.Spec.Replicas = new(cmp.Or(clusterdns.Replicas(d), *fresh.Spec.Replicas))
	d.Spec.Template.Labels = labels.Merge(fresh.Spec.Template.Labels, d.Spec.Template.Labels)
	if pod := &d.Spec.Template.Spec; pod.PriorityClassName == preemptingClass {
		pod.PriorityClassName = fresh.Spec.Template.Spec.PriorityClassName
	}
	return d, nil
}

func kindOf(f *corefile.File) clusterdns.Mode {
	if f.IsDirectOnly() {
		return clusterdns.DirectOnly
	}
	return clusterdns.ForwardingCapable
}

// Kind returns that of a standalone's target.
func (t *Target) Kind() clusterdns.Mode { return kindOf(t.Corefile) }

// Stages returns the targets to roll out, one after the other, to bring the standalone s, which may be nil, to t.
//
// A change of kind takes two. Running pods reload their ConfigMap, and one with dnsPolicy Default that loaded the direct-only
// Corefile would ask its node's resolvers, which deny every cluster name. So the change passes through pods that have
// dnsPolicy ClusterFirst and the forwarding-capable Corefile, which works under either policy while no zone is forwarded.
func (t *Target) Stages(s *clusterdns.Server) []*Target {
	if s == nil || s.OwnSource == nil || s.OwnSource.Corefile == nil || kindOf(s.OwnSource.Corefile) == t.Kind() {
		return []*Target{t}
	}
	cm, f := t.ConfigMap, t.Corefile
	if t.Kind() == clusterdns.DirectOnly {
		cm, f = s.OwnSource.Object, s.OwnSource.Corefile
	}
	d := t.Deployment.DeepCopy()
	d.Spec.Template.Spec.DNSPolicy = corev1.DNSClusterFirst
	return []*Target{newTarget(cm, d, f, t.Config), t}
}
