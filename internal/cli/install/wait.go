package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/replica"
)

const (
	pollInterval = 500 * time.Millisecond
	logLines     = 10

	annotationRevision = "deployment.kubernetes.io/revision"
)

// hopeless marks an error that waiting will not cure.
type hopeless struct{ error }

func isHopeless(err error) bool {
	if refused(err) {
		return !apierrors.IsConflict(err) && !apierrors.IsNotFound(err)
	}
	return errors.As(err, new(hopeless))
}

// poll calls check until it passes. When time runs out, the last thing that check
// said in time is the cause.
func poll(ctx context.Context, check func() error) error {
	var last error
	for {
		err := check()
		if err == nil || isHopeless(err) {
			return err
		}
		// A connection's deadline can pass just before the context notices its own.
		if deadline, ok := ctx.Deadline(); ctx.Err() == nil && (!ok || time.Now().Before(deadline)) {
			last = err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			if last == nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		}
	}
}

// awaitRollout waits until all pods of a Deployment are of its present template
// and ready, and returns them.
func (c *Cluster) awaitRollout(ctx context.Context, svc *corev1.Service, deployment string) ([]replica.Replica, error) {
	var current []replica.Replica
	err := poll(ctx, func() error {
		d, err := c.deployments().Get(ctx, deployment, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if d.Status.ObservedGeneration < d.Generation {
			return fmt.Errorf("the Deployment controller has not acted on %s", deployment)
		}
		if current, err = c.currentReplicas(ctx, svc, d); err != nil {
			return err
		}
		for _, r := range current {
			if err := c.diagnose(ctx, r.Pod); err != nil {
				return err
			}
		}
		want, s := replicas(d), d.Status
		if len(current) == int(want) && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want {
			return nil
		}
		for _, condition := range s.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				return fmt.Errorf("%s cannot create pods: %s", deployment, condition.Message)
			}
		}
		return fmt.Errorf("%s has %d pods, %d of them up to date and %d available, and wants %d", deployment, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas, want)
	})
	return current, err
}

// currentReplicas returns the pods of d's newest ReplicaSet. Labels cannot tell:
// stock's selector matches podptr's pods too.
func (c *Cluster) currentReplicas(ctx context.Context, svc *corev1.Service, d *appsv1.Deployment) ([]replica.Replica, error) {
	sets, err := c.Client.AppsV1().ReplicaSets(c.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(sets.Items, func(set appsv1.ReplicaSet) bool {
		return metav1.IsControlledBy(&set, d) && set.Annotations[annotationRevision] == d.Annotations[annotationRevision]
	})
	if i < 0 {
		return nil, nil
	}
	all, err := replica.List(ctx, c.Client, svc)
	return slices.DeleteFunc(all, func(r replica.Replica) bool { return !metav1.IsControlledBy(r.Pod, &sets.Items[i]) }), err
}

// diagnose says why a pod's containers are not ready, or returns nil if they are.
func (c *Cluster) diagnose(ctx context.Context, pod *corev1.Pod) error {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, exit := s.State.Waiting, s.State.Terminated
		if waiting != nil {
			switch waiting.Reason {
			case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName":
				return hopeless{fmt.Errorf("pod %s cannot get the image %s: %s: %s", pod.Name, s.Image, waiting.Reason, waiting.Message)}
			case "CrashLoopBackOff":
				exit = s.LastTerminationState.Terminated
			}
		}
		if exit != nil && (exit.ExitCode != 0 || pod.Status.Phase == corev1.PodSucceeded) {
			return hopeless{fmt.Errorf("pod %s exited with code %d (%s)%s", pod.Name, exit.ExitCode,
				strings.TrimSpace(exit.Reason+" "+exit.Message), c.logTail(ctx, pod, s.Name))}
		}
		if waiting != nil && waiting.Message != "" {
			return fmt.Errorf("pod %s is waiting: %s: %s", pod.Name, waiting.Reason, waiting.Message)
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return hopeless{fmt.Errorf("pod %s failed: %s: %s", pod.Name, pod.Status.Reason, pod.Status.Message)}
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.ContainersReady && condition.Status == corev1.ConditionTrue:
			return nil
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			return fmt.Errorf("pod %s cannot be scheduled: %s", pod.Name, condition.Message)
		}
	}
	return fmt.Errorf("pod %s is %s and not ready%s", pod.Name, pod.Status.Phase, c.lastWarning(ctx, pod))
}

// lastWarning returns what only events tell, such as a failed mount or probe, to end a message with.
func (c *Cluster) lastWarning(ctx context.Context, pod *corev1.Pod) string {
	events, err := c.Client.CoreV1().Events(c.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(pod.UID)})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return ": " + slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}

// logTail returns a container's last words, to end a message with. The pod will be gone when the user reads it.
func (c *Cluster) logTail(ctx context.Context, pod *corev1.Pod, container string) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	text, err := c.pods().GetLogs(pod.Name, &corev1.PodLogOptions{Container: container, TailLines: new(int64(logLines))}).DoRaw(ctx)
	if err != nil || len(text) == 0 {
		return ""
	}
	return "; its log ends:\n  " + strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\n  ")
}

// checkAnswer has a replica resolve a name that it can know only from the API server.
func (c *Cluster) checkAnswer(ctx context.Context, r replica.Replica, svc *corev1.Service, f *corefile.File) error {
	question, qtype, want := svc.Name+"."+svc.Namespace+".svc."+f.Domain(), dns.TypeA, svc.Spec.ClusterIP
	if addr, _ := netip.ParseAddr(want); addr.Is6() {
		qtype = dns.TypeAAAA
	}
	if f.HidesServices() { // no Service is sure to have a name
		question, qtype, want = "dns-version."+f.Domain(), dns.TypeTXT, ""
	}
	client := r.DNS(c.Dial)
	defer client.Close()
	reply, err := client.Ask(ctx, question, qtype)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(reply.Answer, func(rr dns.RR) bool { return want == "" || dns.Field(rr, 1) == want }) {
		return fmt.Errorf("pod %s does not resolve %s to %s: it answers %s with %d records",
			r.Pod.Name, question, cmp.Or(want, "a record"), dns.RcodeToString[reply.Rcode], len(reply.Answer))
	}
	return nil
}

// checkPodptr makes sure that a replica's podptr has synced, if the Corefile lets it say.
func (c *Cluster) checkPodptr(ctx context.Context, r replica.Replica, f *corefile.File) error {
	if f.MetricsPort() == 0 {
		return nil
	}
	switch m, err := r.Metrics(ctx, c.Dial, f); {
	case err != nil:
		return err
	case !m.Synced:
		return fmt.Errorf("podptr in pod %s has not synced with the API server", r.Pod.Name)
	}
	return nil
}

// awaitAnswers waits until each replica, which runs the Corefile f, does its job.
func (c *Cluster) awaitAnswers(ctx context.Context, svc *corev1.Service, f *corefile.File, list ...replica.Replica) error {
	for _, r := range list {
		err := poll(ctx, func() error {
			if err := c.checkAnswer(ctx, r, svc, f); err != nil || !f.HasPodptr() {
				return err
			}
			return c.checkPodptr(ctx, r, f)
		})
		if err != nil {
			return err
		}
		c.logf("  %s answers", r.Pod.Name)
	}
	return nil
}
