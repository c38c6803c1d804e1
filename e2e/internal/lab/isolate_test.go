package lab

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// scenarioEnv makes the test binary play a program that uses the lab, for a test to watch from outside.
const scenarioEnv = "PODPTR_LAB_SCENARIO"

func TestMain(m *testing.M) {
	switch os.Getenv(scenarioEnv) {
	case "pod":
		runPodUntilKilled()
	case "dead kubelet":
		loseKubelet()
	}
	m.Run()
}

// runPodUntilKilled runs a pod, prints the user namespace that all of the cluster is in, and waits to be killed.
func runPodUntilKilled() {
	Isolate(Needs{})
	ctx := context.Background()
	c := Must(Start(ctx, Options{Node: true}))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: BusyboxImage}}}}
	Must(c.Client.CoreV1().Pods("default").Create(ctx, pod, metav1.CreateOptions{}))
	Must(c.AwaitPod(ctx, "default", "p", IsReady))
	fmt.Println(Must(os.Readlink("/proc/self/ns/user")))
	time.Sleep(time.Hour)
}

func TestKillLeavesNothing(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), scenarioEnv+"=pod"), os.Stderr
	stdout := Must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stdout)
	if !lines.Scan() {
		t.Fatalf("the cluster did not start: %v", cmd.Wait())
	}
	// Mounts, interfaces and files in memory last only as long as some process of their namespace.
	processes := func() (n int) {
		for _, link := range Must(filepath.Glob("/proc/[0-9]*/ns/user")) {
			if namespace, _ := os.Readlink(link); namespace == lines.Text() {
				n++
			}
		}
		return n
	}
	if n := processes(); n < 10 {
		t.Fatalf("found %d processes in %s, want a whole cluster", n, lines.Text())
	}
	if _, err := os.Stat(runDir); err == nil {
		t.Errorf("%s shows on the host", runDir)
	}

	if err := cmd.Process.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait()
	if err := Await(t.Context(), "the cluster to end", time.Minute, func(context.Context) error {
		if n := processes(); n > 0 {
			return fmt.Errorf("%d processes remain", n)
		}
		return nil
	}); err != nil {
		t.Error(err)
	}
}

// loseKubelet has an extra node's kubelet killed behind the lab's back, and then waits as a test would.
func loseKubelet() {
	Isolate(Needs{})
	c := Must(Start(context.Background(), Options{Node: true, ExtraNodes: 1}))
	for _, p := range c.processes {
		if p.name == "node2-kubelet" {
			_ = p.Signal(syscall.SIGKILL) // if this fails, so does the test
		}
	}
	time.Sleep(time.Minute)
	os.Exit(0)
}

func TestDeadComponentEndsTheRun(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), scenarioEnv+"=dead kubelet")
	out, err := cmd.CombinedOutput()
	if err == nil {
		t.Error("the program outlived its kubelet")
	}
	_, log, _ := strings.Cut(string(out), "node2-kubelet died (signal: killed)")
	if !strings.Contains(log, "node2-kubelet.log ends:\n") || !strings.Contains(log, ".go:") {
		t.Errorf("the output does not name the kubelet and quote its log:\n%s", out)
	}
}
