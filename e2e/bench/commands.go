package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The cluster of the parts install and commands. Its pods include the etcds' members.
const (
	commandPods  = 15_000
	commandEtcds = 100
	otherPods    = commandPods - commandEtcds*synth.Replicas

	podptrImage = "lab.invalid/podptr:bench"

	commandRounds = 3
	// commandTarget is how many times as long as "kubectl get pods -A" a command may take.
	commandTarget = 3
)

func commandsSetup() setup {
	return setup{name: "typical", kubernetes: lab.Kubernetes134, pods: commandPods, parts: wantedOf("install", "commands"), node: true}
}

// commands times status and check -A beside "kubectl get pods -A", with podptr installed as cluster DNS.
func (b *bench) commands(ctx context.Context) error {
	if err := b.populate(ctx); err != nil {
		return err
	}
	if _, err := b.Kubectl(ctx, "podptr", "install", "--image="+podptrImage); err != nil {
		return err
	}
	commands := []struct {
		name string
		args []string
		// verify rejects a run that was quick because it did not do the work.
		verify func(output string, exit error) error
	}{
		{"get pods", []string{"get", "pods", "-A"}, succeeded},
		{"status", []string{"podptr", "status"}, succeeded},
		{"check -A", []string{"podptr", "check", "-A", "--output=json"}, checkedEveryEtcd},
	}
	seconds := make([][]float64, len(commands))
	for range commandRounds {
		for i, c := range commands {
			began := time.Now()
			output, exit := b.Kubectl(ctx, c.args...)
			seconds[i] = append(seconds[i], time.Since(began).Seconds())
			saved := os.WriteFile(filepath.Join(lab.LogDir(), c.name+".out"), []byte(output), 0o600)
			if err := errors.Join(saved, c.verify(output, exit)); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	names := make([]variant, len(commands))
	for i, c := range commands {
		names[i].name = c.name
	}
	report(fmt.Sprintf("seconds with %d etcds (target: a ratio of at most %d)", commandEtcds, commandTarget), names, seconds)
	return nil
}

func succeeded(_ string, exit error) error { return exit }

// checkedEveryEtcd accepts any exit code, since check cannot reach members that no kubelet runs.
func checkedEveryEtcd(output string, exit error) error {
	var summary struct {
		Services []struct{ Report struct{ Members []any } }
	}
	if err := json.Unmarshal([]byte(output), &summary); err != nil {
		return errors.Join(err, exit)
	}
	members := 0
	for _, s := range summary.Services {
		members += len(s.Report.Members)
	}
	if want := commandEtcds * synth.Replicas; members != want {
		return errors.Join(fmt.Errorf("the report has %d members, want %d", members, want), exit)
	}
	return nil
}

// populate gives the cluster its pods, unless an earlier part has.
func (b *bench) populate(ctx context.Context) error {
	if b.populated {
		return nil
	}
	b.populated = true
	if err := errors.Join(synth.Add(ctx, b.Store, otherPods), b.createEtcds(ctx)); err != nil {
		return err
	}
	return b.awaitEndpointSlices(ctx)
}

func (b *bench) createEtcds(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(10)
	for i := range commandEtcds {
		group.Go(func() error {
			return b.createEtcd(ctx, fmt.Sprint("etcd-", i), synth.Workload(otherPods/synth.Replicas+i))
		})
	}
	return group.Wait()
}

// createEtcd makes the objects of a healthy etcd, whose members have w's addresses. No kubelet runs them.
func (b *bench) createEtcd(ctx context.Context, namespace string, w synth.Workload) error {
	layout := etcdjoin.Layout{Namespace: namespace, Labels: map[string]string{"app": etcdjoin.ServiceName}, Image: "lab.invalid/etcd:v3.6.0"}
	layout.Domain = layout.ServiceDomain("cluster.local")
	tls, err := b.CA.SecretData("etcd", "*."+layout.Domain)
	if err != nil {
		return err
	}
	if err := b.CreateNamespace(ctx, namespace); err != nil {
		return err
	}
	if err := layout.Create(ctx, b.Client, layout.Service(), tls); err != nil {
		return err
	}
	names := make([]string, synth.Replicas)
	for i := range names {
		names[i] = fmt.Sprint("etcd-", i)
	}
	for i, name := range names {
		pod := w.Pod(i, name)
		pod.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: layout.Labels}
		pod.Spec = layout.PodSpec(name, names)
		pod.Spec.NodeName, pod.Spec.Hostname, pod.Spec.Subdomain = synth.NodeName, name, layout.ServiceName()
		pod.Status.ContainerStatuses[0].Name = pod.Spec.Containers[0].Name
		if err := synth.Create(ctx, b.Client, pod); err != nil {
			return err
		}
	}
	return nil
}

// awaitEndpointSlices waits until the controller has been through every Service, since its work would slow the commands.
func (b *bench) awaitEndpointSlices(ctx context.Context) error {
	services, err := b.Client.CoreV1().Services(corev1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	want := len(services.Items) - 1 // the API server makes the slice of its own Service
	return lab.Await(ctx, "the EndpointSlice controller", 10*time.Minute, func(ctx context.Context) error {
		time.Sleep(2 * time.Second) // each list is large
		byController := metav1.ListOptions{LabelSelector: discoveryv1.LabelManagedBy + "=endpointslice-controller.k8s.io"}
		list, err := b.Client.DiscoveryV1().EndpointSlices(corev1.NamespaceAll).List(ctx, byController)
		if err == nil && len(list.Items) < want {
			return fmt.Errorf("%d of %d Services have a slice", len(list.Items), want)
		}
		return err
	})
}

// startClusterDNS runs kubeadm's CoreDNS, and provides podptrImage.
func (b *bench) startClusterDNS(ctx context.Context) error {
	original, err := b.CoreDNSImage(ctx)
	if err != nil {
		return err
	}
	return errors.Join(b.TagImage(ctx, original, podptrImage), b.ApplyKubeadmCoreDNS(ctx, original))
}
