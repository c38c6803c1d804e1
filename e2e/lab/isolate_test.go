package lab

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const victimEnv = "PODPTR_LAB_VICTIM"

func TestMain(m *testing.M) {
	if os.Getenv(victimEnv) != "" {
		victim()
	}
	m.Run()
}

// victim runs a pod, prints the user namespace that all of the cluster is in, and waits to be killed.
func victim() {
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
	cmd.Env, cmd.Stderr = append(os.Environ(), victimEnv+"=1"), os.Stderr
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
