// Package install replaces and restores the DNS of a cluster that began with kubeadm's manifest,
// using the real image and the real kubectl plugin, while a client looks names up.
package install

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/internal/version"
)

const (
	// image has the name that deploy/standalone uses, so that it applies unchanged.
	image     = "registry.example.org/podptr:" + version.Tag
	nextImage = "registry.example.org/podptr:next"
	// stockImage has no podptr. Its name is the one kubeadm 1.34 gives with --image-repository=lab.invalid.
	stockImage   = "lab.invalid/coredns:v1.12.1"
	missingImage = "lab.invalid/missing:1"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Etcd: []lab.EtcdVersion{lab.Etcd36}, Prepare: build})
	cluster = lab.Must(start(context.Background()))
	m.Run()
}

func build() error {
	ctx := context.Background()
	if _, err := lab.Run(ctx, "make", "-C", lab.Root(), "image", "IMAGE="+image, "DIST="+lab.Binary("dist")); err != nil {
		return err
	}
	_, err := lab.Run(ctx, "go", "-C", lab.Root(), "build", "-ldflags=-s -w", "-o", lab.Binary("coredns-stock"), "github.com/coredns/coredns")
	return err
}

func start(ctx context.Context) (*lab.Cluster, error) {
	c, err := lab.Start(ctx, lab.Options{Node: true, KubeProxy: true})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		c.ImportImage(ctx, filepath.Join(lab.Binary("dist"), "podptr-image.tar")),
		tagImage(ctx, image, nextImage),
		c.MakeImage(ctx, lab.Image{
			Name: stockImage, Files: map[string]string{"/coredns": lab.Binary("coredns-stock")},
			Entrypoint: []string{"/coredns"}, User: "65532:65532", BindLowPorts: true,
		}),
	); err != nil {
		return nil, err
	}
	return c, c.ApplyKubeadmCoreDNS(ctx, stockImage)
}

func tagImage(ctx context.Context, from, to string) error {
	_, err := lab.Run(ctx, "ctr", "--namespace=k8s.io", "images", "tag", from, to)
	return err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// kubectl runs in kube-system unless args say otherwise.
func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := cluster.Kubectl(t.Context(), append([]string{"--namespace=kube-system"}, args...)...)
	check(t, err)
	return out
}

// An interruption is a signal to send once the command has printed some text.
type interruption struct {
	after  string
	signal os.Signal
}

// podptr runs the plugin through kubectl, as users do, and returns all its output.
func podptr(t *testing.T, stop interruption, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "kubectl", append([]string{"podptr"}, args...)...)
	pipe, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	var out strings.Builder
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		out.WriteString(lines.Text() + "\n")
		if stop.signal != nil && strings.Contains(lines.Text(), stop.after) {
			check(t, cmd.Process.Signal(stop.signal))
			stop.signal = nil
		}
	}
	if !slices.Contains(args, "--dry-run") {
		t.Logf("$ kubectl podptr %s\n%s", strings.Join(args, " "), &out)
	}
	return out.String(), cmd.Wait()
}

func succeeds(t *testing.T, args ...string) string {
	t.Helper()
	out, err := podptr(t, interruption{}, args...)
	check(t, err)
	return out
}

func fails(t *testing.T, cause string, args ...string) {
	t.Helper()
	if out, err := podptr(t, interruption{}, args...); err == nil || !strings.Contains(out, cause) {
		t.Fatalf("got %v, want a failure that says %q", err, cause)
	}
}

// lookup asks cluster DNS for the API server's address, from a new port as a stub resolver does.
func lookup() error {
	client := dns.Client{Timeout: 2 * time.Second}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion("kubernetes.default.svc.cluster.local.", dns.TypeA), lab.KubeDNSIP+":53")
	if err == nil && (len(reply.Answer) != 1 || dns.Field(reply.Answer[0], 1) != "10.96.0.1") {
		return fmt.Errorf("wrong reply: %v", reply)
	}
	return err
}

// phase runs steps as a subtest, with 50 lookups a second until every pod that it stopped has gone.
// A lookup may be retried once. Later phases build on this one, so a failure ends the test.
func phase(t *testing.T, name string, steps func(t *testing.T)) {
	t.Helper()
	ok := t.Run(name, func(t *testing.T) {
		var total, retried, failed atomic.Int64
		var lookups sync.WaitGroup
		done := make(chan struct{})
		lookups.Go(func() {
			for tick := time.Tick(20 * time.Millisecond); ; {
				total.Add(1)
				lookups.Go(func() {
					if lookup() == nil {
						return
					}
					retried.Add(1)
					if err := lookup(); err != nil && failed.Add(1) == 1 {
						t.Errorf("first failed lookup: %v", err)
					}
				})
				select {
				case <-tick:
				case <-done:
					return
				}
			}
		})
		defer func() {
			close(done)
			lookups.Wait()
			t.Logf("lookups: %d failed and %d retried of %d", failed.Load(), retried.Load(), total.Load())
		}()
		steps(t)
		settle(t)
	})
	if !ok {
		t.FailNow()
	}
}

// settle waits until kube-system has just the pods that its Deployments want, all ready.
func settle(t *testing.T) {
	t.Helper()
	check(t, lab.Await(t.Context(), "cluster DNS to settle", 2*time.Minute, func(ctx context.Context) error {
		deployments, err := cluster.Client.AppsV1().Deployments("kube-system").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		pods, err := cluster.Client.CoreV1().Pods("kube-system").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var want, ready int32
		for _, d := range deployments.Items {
			want, ready = want+*d.Spec.Replicas, ready+d.Status.ReadyReplicas
		}
		if len(pods.Items) != int(want) || ready != want {
			return fmt.Errorf("%d pods, %d ready, %d wanted", len(pods.Items), ready, want)
		}
		return nil
	}))
}
