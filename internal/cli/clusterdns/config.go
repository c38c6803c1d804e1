package clusterdns

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/mounts"
)

// Config says where in a pod CoreDNS and its Corefile are.
type Config struct {
	Container int    // index in the pod's containers
	Volume    int    // index in the pod's volumes; it may be a projected one
	ConfigMap string // the name of the ConfigMap in that volume
	Key       string // the Corefile's key in it
}

// FindConfig follows a container's -conf flag to the ConfigMap mounted there. Where a projected
// volume has several that could hold the file, it is the first; [ReadSource] looks into them.
func FindConfig(pod *corev1.PodSpec) (Config, error) {
	configs, err := possibleConfigs(pod)
	if err != nil {
		return Config{}, err
	}
	return configs[0], nil
}

// readConfig returns the ConfigMap that holds the Corefile of a pod, and where it is mounted.
func readConfig(pod *corev1.PodSpec, get func(name string) (*corev1.ConfigMap, error)) (config Config, cm *corev1.ConfigMap, err error) {
	configs, err := possibleConfigs(pod)
	for _, config = range configs {
		cm, err = get(config.ConfigMap)
		if err == nil && cm.Data[config.Key] != "" || err != nil && !apierrors.IsNotFound(err) {
			break
		}
	}
	return config, cm, err
}

func getConfigMap(ctx context.Context, client kubernetes.Interface, namespace, name string) (*corev1.ConfigMap, error) {
	return kube.Read(ctx, "read ConfigMap "+namespace+"/"+name, func() (*corev1.ConfigMap, error) {
		return client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	})
}

func possibleConfigs(pod *corev1.PodSpec) ([]Config, error) {
	for i, c := range pod.Containers {
		file := corefilePath(&c)
		if file == "" {
			continue
		}
		var configs []Config
		for _, source := range mounts.Entries(pod, &c, file) {
			if source.Kind == mounts.ConfigMap {
				configs = append(configs, Config{Container: i, Volume: source.Volume, ConfigMap: source.Name, Key: source.Key})
			}
		}
		if len(configs) == 0 {
			return nil, fmt.Errorf("%s in container %s is not mounted from a ConfigMap", file, c.Name)
		}
		return configs, nil
	}
	return nil, errors.New("no container is started with CoreDNS's -conf flag")
}

func confFlag(args []string) string {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case name != "-conf" && name != "--conf":
		case joined:
			return value
		case i+1 < len(args):
			return args[i+1]
		}
	}
	return ""
}
