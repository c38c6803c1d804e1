// Package check breaks real etcd clusters in the ways that people report, has "kubectl podptr check"
// name the cause, and applies the fix that it prints.
package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/lab"
)

var (
	cluster *lab.Cluster
	// kubeadm's Corefile, and the same with the plugin.
	stock, withPodptr string
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Etcd: []lab.EtcdVersion{lab.Etcd32, lab.Etcd34}})
	ctx := context.Background()
	cluster = lab.Must(lab.Start(ctx, lab.Options{Node: true, KubeProxy: true}))
	lab.Must(0, cluster.ApplyKubeadmCoreDNS(ctx, lab.Must(cluster.CoreDNSImage(ctx))))
	stock = lab.Must(cluster.Client.CoreV1().ConfigMaps("kube-system").Get(ctx, "coredns", metav1.GetOptions{})).Data["Corefile"]
	withPodptr = strings.Replace(stock, "ready\n", "ready\n    podptr\n", 1)
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := cluster.Kubectl(t.Context(), args...)
	must(t, err)
	return out
}

// setCorefile gives cluster DNS a Corefile, and waits until no replica has the old one.
func setCorefile(t *testing.T, corefile string) {
	t.Helper()
	configMaps := cluster.Client.CoreV1().ConfigMaps("kube-system")
	cm, err := configMaps.Get(t.Context(), "coredns", metav1.GetOptions{})
	must(t, err)
	if cm.Data["Corefile"] == corefile {
		return
	}
	cm.Data["Corefile"] = corefile
	_, err = configMaps.Update(t.Context(), cm, metav1.UpdateOptions{})
	must(t, err)
	// Restarting is much quicker than the kubelet's refresh of the volume.
	restartPods(t, "kube-system")
	must(t, cluster.AwaitRollout(t.Context(), "kube-system", "deployment/coredns"))
	must(t, cluster.AwaitKubeDNS(t.Context()))
}

type report struct {
	Members []struct {
		Name, Verdict string
	}
	Findings []struct {
		Code, Severity, Message, Fix string
	}
	Refusals []struct {
		Address, Source, Name string
	}
}

// check runs the command through kubectl, with log on its standard input if there is one. It must
// give exactly the findings in want, written as "severity:code", and the exit code that goes with them.
func check(t *testing.T, namespace, log, want string, args ...string) report {
	t.Helper()
	args = append([]string{"podptr", "check", lab.EtcdService, "-n", namespace, "-o", "json"}, args...)
	if log != "" {
		args = append(args, "--log", "-")
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "kubectl", args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(log), &stderr
	out, err := cmd.Output()
	var r report
	if jsonErr := json.Unmarshal(out, &r); jsonErr != nil || stderr.Len() > 0 {
		t.Fatalf("check: %v, %v\n%s", err, jsonErr, &stderr)
	}
	var findings []string
	for _, f := range r.Findings {
		findings = append(findings, f.Severity+":"+f.Code)
	}
	wantCode := 0
	if strings.Contains(want, "error:") {
		wantCode = 1
	}
	got, code := strings.Join(findings, " "), cmd.ProcessState.ExitCode()
	if got != want || code != wantCode {
		t.Fatalf("got %q and exit code %d, want %q and %d:\n%s", got, code, want, wantCode, out)
	}
	t.Logf("check: exit code %d, findings %q", code, got)
	return r
}

// paste returns the nth block of lines to paste in the first finding's fix.
func (r report) paste(n int) []string {
	var blocks [][]string
	inBlock := false
	for line := range strings.SplitSeq(r.Findings[0].Fix, "\n") {
		indented := strings.HasPrefix(line, " ")
		if indented && !inBlock {
			blocks = append(blocks, nil)
		}
		if inBlock = indented; inBlock {
			blocks[len(blocks)-1] = append(blocks[len(blocks)-1], strings.TrimSpace(line))
		}
	}
	return blocks[n]
}

func createSet(t *testing.T, options lab.EtcdOptions) *lab.EtcdSet {
	t.Helper()
	set, err := cluster.CreateEtcdSet(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, set.Close()) })
	return set
}

// brokenSet returns a StatefulSet whose members all run, have logged symptom, and take no write.
func brokenSet(t *testing.T, options lab.EtcdOptions, symptom string) *lab.EtcdSet {
	t.Helper()
	set := createSet(t, options)
	must(t, lab.Await(t.Context(), "the symptom", 2*time.Minute, func(ctx context.Context) error {
		log, err := set.Log()
		if !strings.Contains(log, symptom) {
			err = errors.Join(err, fmt.Errorf("etcd has not logged %q", symptom))
		}
		// Until cluster DNS has heard of every member, check would rightly find more.
		for _, member := range set.Members() {
			_, lookupErr := lab.Resolver(lab.KubeDNSIP).LookupHost(ctx, member+".etcd."+options.Namespace+".svc.cluster.local.")
			err = errors.Join(err, lookupErr)
		}
		return err
	}))
	if err := write(t, set, 3*time.Second); err == nil {
		t.Fatal("etcd works, and should be broken")
	}
	return set
}

// write puts a key through a client that is given all three members' names.
func write(t *testing.T, set *lab.EtcdSet, timeout time.Duration) error {
	t.Helper()
	client, err := set.Client(lab.KubeDNSIP)
	must(t, err)
	defer client.Close()
	return put(t, client, timeout)
}

func put(t *testing.T, client *clientv3.Client, timeout time.Duration) error {
	t.Helper()
	return lab.Await(t.Context(), "a write", timeout, func(ctx context.Context) error {
		_, err := client.Put(ctx, "key", "value")
		return err
	})
}

func mustWork(t *testing.T, set *lab.EtcdSet) {
	t.Helper()
	must(t, set.AwaitReady(t.Context()))
	must(t, write(t, set, time.Minute))
}

// issue puts a certificate in a Secret, which it makes if need be.
func issue(t *testing.T, namespace, name string, sans ...string) {
	t.Helper()
	data, err := cluster.CA.SecretData("etcd", sans...)
	must(t, err)
	secret, err := json.Marshal(corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Type:       corev1.SecretTypeTLS, Data: data,
	})
	must(t, err)
	must(t, cluster.Apply(t.Context(), string(secret)))
}

// restartPods deletes a namespace's pods and waits until they are gone. The wait of "kubectl delete"
// can miss that, and hang, when a pod comes back under the same name.
func restartPods(t *testing.T, namespace string) {
	t.Helper()
	pods := cluster.Client.CoreV1().Pods(namespace)
	must(t, pods.DeleteCollection(t.Context(), *metav1.NewDeleteOptions(1), metav1.ListOptions{}))
	must(t, lab.Await(t.Context(), "the old pods to go", 2*time.Minute, func(ctx context.Context) error {
		list, err := pods.List(ctx, metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
			return errors.New("some are terminating")
		}
		return err
	}))
}
