package etcdpod

import (
	"context"
	"fmt"
	"strings"
)

// File returns the content of a file that is mounted from a Secret or ConfigMap, and its origin,
// such as "Secret etcd-peer:tls.crt".
func (e *Etcd) File(ctx context.Context, name string) (content []byte, origin string, err error) {
	if strings.Contains(name, "$") {
		return nil, "", fmt.Errorf("the path %s has a variable that is set only at run time", name)
	}
	container := e.container.DeepCopy()
	for i, mount := range container.VolumeMounts {
		container.VolumeMounts[i].SubPathExpr = e.expand(mount.SubPathExpr)
	}
	content, source, err := e.objects.ReadFile(ctx, &e.pod.Spec, container, name)
	return content, source.String(), err
}
