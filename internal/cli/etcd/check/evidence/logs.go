package evidence

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	// RecentWindow is how lately a failure must have been logged to go on, by the clock of the member's node.
	// etcd's prober repeats one every 5 s.
	RecentWindow = 7 * time.Second
	// historyWindow outlasts the longest pause between a crashing container's restarts.
	historyWindow = 15 * time.Minute

	maxLogLines  = 2000
	maxLogBytes  = 4 << 20
	logHeadBytes = 16 << 10 // etcd's version is in its first lines
	logTimeout   = 20 * time.Second
)

// A logText is what the API gives of one member's log.
type logText struct {
	head     []byte // the first lines
	history  []byte // the last historyWindow
	previous []byte // the same, of a container that ended before this one
	recent   []byte
	err      error
}

func fetchLog(ctx context.Context, client kubernetes.Interface, m *Member) (log logText) {
	fetch := func(options corev1.PodLogOptions) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, logTimeout)
		defer cancel()
		options.Container, options.Timestamps = m.Status().Name, true
		stream, err := client.CoreV1().Pods(m.Pod.Namespace).GetLogs(m.Pod.Name, &options).Stream(ctx)
		if err != nil {
			return nil, err
		}
		defer stream.Close()
		text, err := io.ReadAll(stream)
		return append(text, '\n'), cmp.Or(err, kubeletError(text))
	}
	last := func(window time.Duration, previous bool) ([]byte, error) {
		return fetch(corev1.PodLogOptions{
			SinceSeconds: new(int64(window.Seconds())), TailLines: new(int64(maxLogLines)), LimitBytes: new(int64(maxLogBytes)), Previous: previous,
		})
	}
	head, err := fetch(corev1.PodLogOptions{LimitBytes: new(int64(logHeadBytes))})
	if err != nil {
		return logText{err: err}
	}
	recent, recentErr := last(RecentWindow, false)
	history, historyErr := last(historyWindow, false)
	if err := cmp.Or(recentErr, historyErr); err != nil {
		return logText{err: err}
	}
	log = logText{head: head, history: history, recent: recent}
	// While a container waits to be restarted, its log is that of the one that crashed.
	if status := m.Status(); status.RestartCount > 0 && status.State.Waiting == nil {
		if previous, err := last(historyWindow, true); err == nil { // the kubelet may have removed it
			log.previous = previous
		}
	}
	return log
}

// kubeletError returns the error that the kubelet has sent in place of a log, with the status 200, or nil.
// Each line of a container's own begins with a timestamp.
func kubeletError(body []byte) error {
	text := strings.TrimSpace(string(body[:min(len(body), 300)]))
	stamp, _, _ := strings.Cut(text, " ")
	if _, err := time.Parse(time.RFC3339, stamp); err != nil && text != "" {
		return errors.New("the kubelet no longer has that container's log")
	}
	return nil
}
