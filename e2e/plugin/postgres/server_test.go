package postgres

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// serverScript admits the members of the Service "clients" by name. To test that first line,
// PostgreSQL looks up every client's address, and then looks up the name that it got.
const serverScript = `initdb --no-sync --no-locale --username=postgres --pgdata=/tmp/data >/dev/null &&
echo "host all all .clients.$NAMESPACE.svc.cluster.local trust
host all all ` + outsideAddr + `/32 trust" >/tmp/data/pg_hba.conf &&
exec postgres -D /tmp/data -h '*' -k /tmp`

// searchPaths returns PATH and LD_LIBRARY_PATH for PostgreSQL's programs.
func searchPaths(t *testing.T) (programs, libraries string) {
	glob := func(patterns ...string) string {
		var dirs []string
		for _, pattern := range patterns {
			found, err := filepath.Glob(filepath.Join(lab.PostgresDir(), pattern))
			rig.Check(t, err)
			dirs = append(dirs, found...)
		}
		return strings.Join(dirs, ":")
	}
	return glob("usr/lib/postgresql/*/bin"), glob("usr/lib/*-linux-gnu", "lib/*-linux-gnu")
}

// withPostgres returns a pod that runs a shell script with PostgreSQL's programs. In place of an
// image it has the host's libraries, so its resolver is the C library's, as in Debian's images.
func withPostgres(t *testing.T, name, script string, nameservers ...string) *corev1.Pod {
	namespace := rig.Namespace(t)
	programs, libraries := searchPaths(t)
	container := corev1.Container{
		Name: "main", Image: lab.BusyboxImage, Command: []string{"sh", "-c", script},
		Env: []corev1.EnvVar{
			{Name: "PATH", Value: "/bin:" + programs}, {Name: "LD_LIBRARY_PATH", Value: libraries}, {Name: "NAMESPACE", Value: namespace},
		},
	}
	spec := corev1.PodSpec{
		RestartPolicy:                 corev1.RestartPolicyNever,
		AutomountServiceAccountToken:  new(false),
		TerminationGracePeriodSeconds: new(int64(1)),
		SecurityContext:               &corev1.PodSecurityContext{RunAsUser: new(int64(65534))}, // nobody; PostgreSQL refuses root
		DNSPolicy:                     corev1.DNSNone,
		DNSConfig: &corev1.PodDNSConfig{
			Nameservers: nameservers,
			Searches:    []string{namespace + ".svc.cluster.local", "svc.cluster.local", "cluster.local"},
			Options:     []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}},
		},
	}
	for i, path := range []string{lab.PostgresDir(), "/usr", "/lib", "/lib64", "/etc/passwd"} {
		volume := fmt.Sprint("host-", i)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: path, ReadOnly: true})
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
	}
	spec.Containers = []corev1.Container{container}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}
}

func create(t *testing.T, pod *corev1.Pod) {
	_, err := cluster.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	rig.Check(t, err)
}

// startServer makes the test's namespace, with the Service "clients" and PostgreSQL, whose address it returns.
func startServer(t *testing.T, nameservers ...string) string {
	ctx, namespace := t.Context(), rig.Namespace(t)
	rig.Check(t, cluster.CreateNamespace(ctx, namespace), synth.CreateService(ctx, cluster.Client, synth.Headless(namespace, "clients", 80)))
	create(t, withPostgres(t, "server", serverScript, nameservers...))
	pod, err := cluster.AwaitPod(ctx, namespace, "server", lab.HasAddress)
	rig.Check(t, err)
	// A probe would be a client, and so cause lookups.
	rig.Check(t, lab.Await(ctx, "PostgreSQL", 2*time.Minute, func(ctx context.Context) error {
		log, err := cluster.PodLog(ctx, namespace, pod.Name)
		if err == nil && !strings.Contains(log, "ready to accept connections") {
			return fmt.Errorf("it has logged: %s", log)
		}
		return err
	}))
	return pod.Status.PodIP
}
