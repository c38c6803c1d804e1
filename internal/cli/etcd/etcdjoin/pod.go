package etcdjoin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/kube/podstatus"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// Pod returns a member's pod. If somebody has deleted it, the error is a [poll.Permanent] one.
func (c *Cluster) Pod(ctx context.Context, name string) (*corev1.Pod, error) {
	pod, err := c.pods().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && pod.DeletionTimestamp != nil {
		return nil, poll.Permanent(fmt.Errorf("pod %s was deleted", name))
	}
	return pod, err
}

// started returns a member's pod, with an error that says why if its etcd has not started.
func (c *Cluster) started(ctx context.Context, name string) (pod *corev1.Pod, exited bool, err error) {
	if pod, err = c.Pod(ctx, name); err != nil {
		return nil, false, err
	}
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == Container && (status.State.Running != nil || status.State.Terminated != nil) {
			return pod, status.State.Terminated != nil, nil
		}
	}
	return pod, false, c.Explain(ctx, pod)
}

// Explain returns an error that says why a member's etcd is not running.
func (c *Cluster) Explain(ctx context.Context, pod *corev1.Pod) error {
	if err := podstatus.Diagnose(ctx, c.options.Client, pod); err != nil {
		return err
	}
	return errors.New("etcd is not running in pod " + pod.Name)
}

func (c *Cluster) dialSeed(ctx context.Context, _ string) (net.Conn, error) {
	return c.options.Dial(ctx, c.Seed, clientPort)
}

// seedServes asks over HTTP, since etcd's client would hide the cause of a failure behind its retries.
func (c *Cluster) seedServes(ctx context.Context) error {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, addr string) (net.Conn, error) { return c.dialSeed(ctx, addr) },
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Seed.Name+"/health", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("the seed does not answer: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the seed is not healthy: %s", response.Status)
	}
	return nil
}
