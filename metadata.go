package podptr

import (
	"context"
	"strconv"

	"github.com/coredns/coredns/plugin/metadata"
	"github.com/coredns/coredns/request"
)

// Metadata implements metadata.Provider. It runs for every query, so the client is looked up only if the label is read.
func (p *podPTR) Metadata(ctx context.Context, state request.Request) context.Context {
	metadata.SetValueFunc(ctx, pluginName+"/forwarder", func() string {
		client, _ := clientOf(state.W)
		return strconv.FormatBool(!p.shared.index.Synced() || p.waiter.IsForwarder(client))
	})
	return ctx
}
