package installation

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/cli/interrupt"
)

// DefaultTimeout bounds a command unless --timeout does.
const DefaultTimeout = 3 * time.Minute

// WithCluster runs do until the time-out or a signal. A second signal ends the process.
func WithCluster(cmd *cobra.Command, connector connect.Connector, timeout time.Duration, log io.Writer, do func(context.Context, *Cluster) error) error {
	if timeout <= 0 {
		return fmt.Errorf("--timeout is %s, but must be positive", timeout)
	}
	cluster, err := connector()
	if err != nil {
		return err
	}

	ctx, cancel := interrupt.Context(cmd.Context(), timeout)
	defer cancel()

	// Not the context's namespace, which is where the user works and not where DNS runs.
	namespace := metav1.NamespaceSystem
	if cluster.NamespaceGiven {
		namespace = cluster.Namespace
	}
	return do(ctx, &Cluster{Client: cluster.Client, Dial: cluster.Dial, Namespace: namespace, Log: log})
}
