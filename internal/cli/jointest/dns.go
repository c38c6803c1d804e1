package jointest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/etcdjoin"
	"github.com/podptr/podptr/internal/stanza"
)

const (
	defaultDomain = "cluster.local"
)

// clusterDNS is what the test needs to know from the Corefile.
type clusterDNS struct {
	domain string
	// hasPodptr is nil if the Corefile cannot be read.
	hasPodptr *bool
	// options are podptr's, or those that it would have by default.
	options stanza.Options
	// hidesServices is whether the kubernetes plugin serves only some Services.
	hidesServices bool
}

// readClusterDNS returns the defaults along with any error: the test can do without a Corefile.
func readClusterDNS(ctx context.Context, client kubernetes.Interface) (clusterDNS, error) {
	dns := clusterDNS{domain: defaultDomain, options: stanza.Options{Wait: stanza.DefaultWait}}
	file, err := readCorefile(ctx, client)
	if err != nil {
		return dns, err
	}
	dns.domain, dns.hasPodptr, dns.hidesServices = strings.TrimSuffix(file.Domain(), "."), new(file.HasPodptr()), file.HidesServices()
	if file.HasPodptr() {
		options, err := file.PodptrOptions()
		if err != nil {
			return dns, err
		}
		dns.options = options
	}
	return dns, nil
}

// readCorefile returns the Corefile of the first replica of cluster DNS that is ready.
func readCorefile(ctx context.Context, client kubernetes.Interface) (*corefile.File, error) {
	service, err := clusterdns.FindService(ctx, client, "", "")
	if err != nil {
		return nil, err
	}
	replicas, err := clusterdns.ListReplicas(ctx, client, service)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(replicas, clusterdns.Replica.Ready)
	if i < 0 {
		return nil, errors.New("no pod of cluster DNS is ready")
	}
	return replicas[i].Corefile(ctx, client)
}

// patience is how late a joining member's address may be reported for podptr still to name it.
func (d clusterDNS) patience() time.Duration {
	if d.options.Wait < 4*time.Second {
		return d.options.Wait
	}
	// podptr has the resolver ask again, and holds that query as well.
	return 2 * min(d.options.Wait, stanza.DefaultWait)
}

// checkServes fails if podptr's options leave out the test's Service, whose members would then be
// refused however well podptr works.
func (d clusterDNS) checkServes(layout etcdjoin.Layout) error {
	if d.options.Admits(layout.Namespace, layout.ServiceName()) {
		return nil
	}
	option := "namespaces"
	if d.options.Exclude.Has(layout.Namespace, layout.ServiceName()) {
		option = "exclude"
	}
	return fmt.Errorf("podptr's option %q leaves out namespace %s; name one that podptr serves with -n", option, layout.Namespace)
}
