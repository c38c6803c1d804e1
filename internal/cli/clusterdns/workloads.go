package clusterdns

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"github.com/podptr/podptr/internal/cli/kube"
)

// WorkloadResources are those that have a pod template, written as for kubectl.
var WorkloadResources = []string{"deployments.apps", "statefulsets.apps", "daemonsets.apps", "replicasets.apps", "cronjobs.batch", "jobs.batch", "replicationcontrollers"}

// listWorkloads finds those whose next pod would have the standalone in its dnsConfig.
func (l *loader) listWorkloads(ctx context.Context) Part[[]string] {
	var names []string
	for _, resource := range WorkloadResources {
		api := l.cluster.Dynamic.Resource(schema.ParseGroupResource(resource).WithVersion("v1"))
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return kube.Read(ctx, "list the "+resource+" of all namespaces", func() (*unstructured.UnstructuredList, error) { return api.List(ctx, options) })
		})
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			if w := item.(*unstructured.Unstructured); l.Standalone.Value().Is(nextPodsNameservers(w)...) {
				names = append(names, fmt.Sprintf("%s %s/%s", w.GetKind(), w.GetNamespace(), w.GetName()))
			}
			return nil
		})
		if err != nil {
			return partOf[[]string](l, nil, err)
		}
	}
	return presentPart(names)
}

func nextPodsNameservers(workload *unstructured.Unstructured) []string {
	path := "spec.template.spec.dnsConfig.nameservers"
	switch workload.GetKind() {
	case "CronJob":
		path = "spec.jobTemplate." + path
	case "ReplicaSet": // a Deployment keeps its old ones
		if metav1.GetControllerOf(workload) != nil {
			return nil
		}
	case "Job": // one that has begun has pods, or has finished
		if suspended, _, _ := unstructured.NestedBool(workload.Object, "spec", "suspend"); !suspended {
			return nil
		}
	}
	nameservers, _, _ := unstructured.NestedStringSlice(workload.Object, strings.Split(path, ".")...) // the API server has checked the type
	return nameservers
}
