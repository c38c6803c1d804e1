package check

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	// A failure is recent if it was logged within recentWindow, by the clock of the member's node.
	// etcd's prober repeats one every 5 s.
	recentWindow = 7 * time.Second
	// historyWindow outlasts the longest pause between a crashing container's restarts.
	historyWindow = 15 * time.Minute

	maxLogLines  = 2000
	maxLogBytes  = 4 << 20
	logHeadBytes = 16 << 10 // etcd's version is in its first lines
	logTimeout   = 20 * time.Second
)

// A memberLog is what the API gives of one member's log.
type memberLog struct {
	head    []byte // the first lines
	history []byte // the last historyWindow, with that of a container that crashed before this one
	recent  []byte
	err     error
}

func fetchLog(ctx context.Context, client kubernetes.Interface, m *member) (log memberLog) {
	fetch := func(options corev1.PodLogOptions) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, logTimeout)
		defer cancel()
		options.Container, options.Timestamps = m.etcd.Container.Name, true
		stream, err := client.CoreV1().Pods(m.pod.Namespace).GetLogs(m.pod.Name, &options).Stream(ctx)
		if err != nil {
			return nil, err
		}
		defer stream.Close()
		text, err := io.ReadAll(stream)
		return append(text, '\n'), err
	}
	last := func(window time.Duration, previous bool) ([]byte, error) {
		return fetch(corev1.PodLogOptions{
			SinceSeconds: new(int64(window.Seconds())), TailLines: new(int64(maxLogLines)), LimitBytes: new(int64(maxLogBytes)), Previous: previous,
		})
	}
	head, err := fetch(corev1.PodLogOptions{LimitBytes: new(int64(logHeadBytes))})
	if err != nil {
		return memberLog{err: err}
	}
	recent, recentErr := last(recentWindow, false)
	history, historyErr := last(historyWindow, false)
	if err := cmp.Or(recentErr, historyErr); err != nil {
		return memberLog{err: err}
	}
	// While a container waits to be restarted, its log is that of the one that crashed.
	if status := m.containerStatus(); status.RestartCount > 0 && status.State.Waiting == nil {
		if previous, err := last(historyWindow, true); err == nil { // the kubelet may have removed it
			history = append(previous, history...)
		}
	}
	return memberLog{head: head, history: history, recent: recent}
}

// containerStatus is zero until the kubelet has reported on etcd's container.
func (m *member) containerStatus() corev1.ContainerStatus {
	for _, status := range m.pod.Status.ContainerStatuses {
		if status.Name == m.etcd.Container.Name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// stopped says why etcd does not run in a pod that has its address, or is "".
func (m *member) stopped() string {
	switch state := m.containerStatus().State; {
	case len(m.addrs) == 0:
	case state.Terminated != nil:
		return fmt.Sprintf("has exited with code %d", state.Terminated.ExitCode)
	case state.Waiting != nil:
		return "does not run: " + state.Waiting.Reason
	}
	return ""
}

func (m *member) failsReadinessProbe() bool {
	status := m.containerStatus()
	return m.etcd.Container.ReadinessProbe != nil && status.State.Running != nil && !status.Ready
}
