package lab

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// waitLimit bounds a wait for a pod. It is generous because machines are shared, and only a failing
// test spends it.
const waitLimit = 2 * time.Minute

// Kubectl runs kubectl as the administrator and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return Run(ctx, c.options.Kubernetes.binary("kubectl"), args...)
}

// Apply gives manifests to kubectl apply, with any further arguments.
func (c *Cluster) Apply(ctx context.Context, manifests string, args ...string) error {
	cmd := exec.CommandContext(ctx, c.options.Kubernetes.binary("kubectl"), append([]string{"apply", "--filename=-"}, args...)...)
	cmd.Stdin = strings.NewReader(manifests)
	_, err := output(cmd)
	return err
}

// CreateNamespace makes a namespace, unless it exists, and waits until pods can run in it.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	_, err := c.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if !c.options.Node {
		return nil
	}
	return Await(ctx, "namespace "+name, waitLimit, func(ctx context.Context) error { return c.namespaceUsable(ctx, name) })
}

func (c *Cluster) namespaceUsable(ctx context.Context, name string) error {
	_, accountErr := c.Client.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
	_, caErr := c.Client.CoreV1().ConfigMaps(name).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	return errors.Join(accountErr, caErr)
}

// AwaitPod waits until ok accepts the pod, and returns it.
func (c *Cluster) AwaitPod(ctx context.Context, namespace, name string, ok func(*corev1.Pod) bool) (pod *corev1.Pod, err error) {
	err = Await(ctx, "pod "+namespace+"/"+name, waitLimit, func(ctx context.Context) error {
		if pod, err = c.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if !ok(pod) {
			return fmt.Errorf("it is %s, with containers %v", pod.Status.Phase, pod.Status.ContainerStatuses)
		}
		return nil
	})
	return pod, err
}

// DeletePods deletes the pods of a namespace that match a label selector, and waits until they have stopped.
// It cuts their grace period short, but never to zero: a pod that is deleted by force leaves the API at once,
// and goes on dialling from an address that is then nobody's.
func (c *Cluster) DeletePods(ctx context.Context, namespace, selector string) error {
	pods, matching := c.Client.CoreV1().Pods(namespace), metav1.ListOptions{LabelSelector: selector}
	list, err := pods.List(ctx, matching)
	if err != nil {
		return err
	}
	deleted := map[types.UID]bool{}
	for _, pod := range list.Items {
		grace := int64(1)
		if !slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.Name == pod.Spec.NodeName }) {
			grace = 0 // it does not run, and no kubelet would finish the deletion
		}
		if err := pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(grace)); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		deleted[pod.UID] = true
	}
	return Await(ctx, "the pods of "+namespace+" to stop", waitLimit, func(ctx context.Context) error {
		list, err := pods.List(ctx, matching)
		if err != nil {
			return err
		}
		for _, pod := range list.Items {
			if deleted[pod.UID] { // a controller may have made another of the same name
				return fmt.Errorf("pod %s is still there", pod.Name)
			}
		}
		return nil
	})
}

// AwaitEndpoint waits until the EndpointSlices of a Service publish a pod.
func (c *Cluster) AwaitEndpoint(ctx context.Context, namespace, service, pod string) error {
	return Await(ctx, "Service "+namespace+"/"+service, waitLimit, func(ctx context.Context) error {
		list, err := c.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
		if err != nil {
			return err
		}
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if endpoint.TargetRef.Name == pod && *endpoint.Conditions.Ready {
					return nil
				}
			}
		}
		return fmt.Errorf("it does not publish pod %s", pod)
	})
}

// HasAddress is a condition for [Cluster.AwaitPod].
func HasAddress(pod *corev1.Pod) bool { return pod.Status.PodIP != "" }

// IsReady is a condition for [Cluster.AwaitPod].
func IsReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// AwaitRollout waits for a workload, such as "deployment/coredns", to be up to date and ready.
func (c *Cluster) AwaitRollout(ctx context.Context, namespace, workload string) error {
	_, err := c.Kubectl(ctx, "rollout", "status", "--namespace="+namespace, "--timeout="+waitLimit.String(), workload)
	if err != nil {
		pods, _ := c.Kubectl(ctx, "get", "pods,events", "--namespace="+namespace) // only to explain err
		return fmt.Errorf("%w\n%s", err, pods)
	}
	return nil
}

// PodLog returns the log of a pod's only container, and keeps a copy in [LogDir].
func (c *Cluster) PodLog(ctx context.Context, namespace, name string) (string, error) {
	return c.containerLog(ctx, namespace, name, "")
}

func (c *Cluster) containerLog(ctx context.Context, namespace, name, container string) (string, error) {
	log, err := c.Client.CoreV1().Pods(namespace).GetLogs(name, &corev1.PodLogOptions{Container: container}).DoRaw(ctx)
	if err != nil {
		return "", fmt.Errorf("reading the log of pod %s/%s: %w", namespace, name, err)
	}
	return string(log), writeFile(logPath("pod_"+namespace+"_"+name), log)
}
