package install

import (
	"context"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/cli/manifests"
)

// warn tells of what may go wrong but is no ground for a refusal. Whether a Corefile starts, for one,
// is for the trial pod to show, since the image may be a build with other plugins.
func warn(ctx context.Context, c *installation.Cluster, p *manifests.Plan, target *manifests.Target) {
	for _, fault := range p.OriginalSource.Corefile.UnknownDirectives(nil) {
		c.Logf("Warning: the new Corefile will not start until you correct ConfigMap %s, %v", p.OriginalSource.ConfigMap, fault)
	}
	if fault := target.Corefile.CheckStanzas(); fault != nil {
		c.Logf("Warning: the new Corefile will not start: %v. Correct it with: %s", fault, c.Command("configure"))
	}
	if fault := target.Corefile.CheckDomain(); fault != nil {
		c.Logf("Warning: %v. Correct it with: %s", fault, c.Command("configure --set 'podptr ZONES'"))
	}
	stockImage := p.Original.Spec.Template.Spec.Containers[p.OriginalSource.Container].Image
	if p.Deployment == nil && target.Corefile.HasACLAndRewrite() && mayRunACLFirst(stockImage) {
		c.Logf("Warning: CoreDNS before %s runs acl ahead of rewrite, and podptr's image runs rewrite first. "+
			"In place of %s, acl's rules will see the rewritten names.", rewriteFirstSince, stockImage)
	}
	// Original's pods stay until all new ones answer, and an upgrade starts one more before it stops one.
	pods := clusterdns.Replicas(target.Deployment)
	if clusterdns.Replicas(p.Deployment) > 0 {
		pods++
	}
	c.WarnOfCrowding(ctx, target.Deployment, pods, p.Original)
}

var rewriteFirstSince = utilversion.MustParseGeneric("1.14.2")

// mayRunACLFirst is true unless the image's tag shows a CoreDNS that has the present order.
func mayRunACLFirst(image string) bool {
	release := clusterdns.ReleaseIn(image)
	return release == nil || release.LessThan(rewriteFirstSince)
}
