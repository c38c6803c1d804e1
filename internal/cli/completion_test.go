package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// The last word of a completion tells the shell whether to offer file names.
const withFiles, noFiles = ":0", ":4"

// completions returns what the shell is offered for the last word of line, without descriptions.
func completions(t *testing.T, line string, connectorFor func(*genericclioptions.ConfigFlags) kube.Connector) string {
	t.Helper()
	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	if code := run(t.Context(), strings.Split("__completeNoDesc "+line, " "), streams, connectorFor); code != 0 {
		t.Fatalf("got code %d: %s", code, stderr)
	}
	return strings.Join(strings.Fields(stdout.String()), " ")
}

func TestCompletion(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte(`{"contexts": [{"name": "prod"}, {"name": "dev"}], "clusters": [{"name": "east"}], "users": [{"name": "ann"}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", kubeconfig)
	forDNS := func(svc *corev1.Service) { svc.Spec.Ports = []corev1.ServicePort{{Port: 53}} }
	client := fake.NewClientset(fixture.Namespace("db"), fixture.Namespace("kube-system"),
		fixture.Headless("db", "etcd"), fixture.Service("db", "etcd-clients", "10.96.0.7"), fixture.Headless("web", "cache"),
		&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "etcd"}},
		fixture.With(fixture.Service("kube-system", "kube-dns", "10.96.0.10"), forDNS), fixture.Service("kube-system", "metrics", "10.96.0.11"),
		fixture.With(fixture.Service("dns", "coredns", "10.96.0.12"), forDNS),
	)
	connectorFor := func(flags *genericclioptions.ConfigFlags) kube.Connector {
		return func() (kube.Cluster, error) { return kube.Cluster{Client: client, Namespace: *flags.Namespace}, nil }
	}
	for line, want := range map[string]string{
		"c":                        "check configure " + noFiles,
		"install --stand":          "--standalone " + noFiles,
		"install --route ":         "direct forward " + noFiles,
		"install --image ":         noFiles,
		"status ":                  noFiles,
		"status -o ":               "text json " + noFiles,
		"test --output=j":          "json " + noFiles,
		"configure --set a":        "addresses alias assume " + noFiles,
		"configure --unset w":      "wait " + noFiles,
		"status --context ":        "dev prod " + noFiles,
		"status --cluster ":        "east " + noFiles,
		"status --user ":           "ann " + noFiles,
		"status --kubeconfig ":     withFiles,
		"check --cert ":            withFiles,
		"check -n ":                "db kube-system " + noFiles,
		"check -n db ":             "etcd " + noFiles,
		"check -n db statefulset/": "statefulset/etcd " + noFiles,
		"check -n db etcd ":        noFiles,
		"status --service ":        "kube-system/kube-dns " + noFiles,
		"status --service dns/":    "dns/coredns " + noFiles,
	} {
		if got := completions(t, line, connectorFor); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestCompletionWithoutAClusterOffersNothing(t *testing.T) {
	unreachable := func(*genericclioptions.ConfigFlags) kube.Connector {
		return func() (kube.Cluster, error) { return kube.Cluster{}, errors.New("no cluster is configured") }
	}
	if got := completions(t, "check ", unreachable); got != noFiles {
		t.Errorf("got %q, want %q", got, noFiles)
	}
}
