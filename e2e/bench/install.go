package main

import (
	"context"
	"fmt"
	"time"
)

// install times the commands that change cluster DNS, first with no other pods and then with commandPods.
func (b *bench) install(ctx context.Context) error {
	if err := b.timeInstallation(ctx, "no other pods"); err != nil {
		return err
	}
	if err := b.populate(ctx); err != nil {
		return err
	}
	return b.timeInstallation(ctx, fmt.Sprint(commandPods, " pods"))
}

// timeInstallation compares the commands with a rolling restart of the original CoreDNS, since each has to replace its pods too.
func (b *bench) timeInstallation(ctx context.Context, size string) error {
	steps := []struct {
		name     string
		commands [][]string
	}{
		{"restart", [][]string{
			{"rollout", "restart", "--namespace=kube-system", "deployment/coredns"},
			{"rollout", "status", "--namespace=kube-system", "deployment/coredns"},
		}},
		{"install", [][]string{{"podptr", "install", "--image=" + podptrImage}}},
		{"configure", [][]string{{"podptr", "configure", "--set=wait 2s"}}},
		{"uninstall", [][]string{{"podptr", "uninstall"}}},
	}
	names, seconds := make([]variant, len(steps)), make([][]float64, len(steps))
	for i, step := range steps {
		began := time.Now()
		for _, args := range step.commands {
			if _, err := b.Kubectl(ctx, args...); err != nil {
				return fmt.Errorf("%s: %w", step.name, err)
			}
		}
		names[i].name, seconds[i] = step.name, []float64{time.Since(began).Seconds()}
	}
	report("seconds with "+size, names, seconds)
	return nil
}
