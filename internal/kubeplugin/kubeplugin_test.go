package kubeplugin

import (
	"testing"

	"github.com/coredns/coredns/plugin/kubernetes"
)

func TestASelectorThatCannotBeSeenCountsAsSet(t *testing.T) {
	k := Of(&kubernetes.Kubernetes{})
	if k.hasSelector("labelSelector") || k.hasSelector("namespaceLabelSelector") || !k.hasSelector("renamed") {
		t.Error("want no selector where none is set, and one where that cannot be told")
	}
}
