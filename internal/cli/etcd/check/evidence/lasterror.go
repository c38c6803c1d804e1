package evidence

import (
	"regexp"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
)

// lastLines is how far from the end of a log a script's error is looked for. Some print a hint or clean up after it.
const lastLines = 5

var soundsLikeAnError = regexp.MustCompile(`(?i)error|fatal|fail|cannot|can't|denied|not found`)

// lastError returns the reason that etcd gave for its exit, or else a script's last error or last line.
// It is empty for an etcd that was killed, whose last line is as good as any other.
func lastError(summary etcdlog.Summary, log []byte) etcdlog.Exit {
	if summary.Exited || summary.FromEtcd {
		return summary.Exit
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	var last string
	for _, line := range slices.Backward(lines[max(0, len(lines)-lastLines):]) {
		_, text, _ := strings.Cut(strings.TrimSpace(line), " ") // after the kubelet's timestamp
		if soundsLikeAnError.MatchString(text) {
			return etcdlog.Exit{Reason: etcdlog.Shorten(text)}
		}
		if last == "" {
			last = text
		}
	}
	return etcdlog.Exit{Reason: etcdlog.Shorten(last)}
}
