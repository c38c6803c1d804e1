package install

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func TestInstallAndUninstall(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		original, stock, stockConfig := w.Dump(), w.Deployment("coredns"), w.ConfigMap("coredns")
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))

		stock.Spec.Replicas = new(int32(0))
		if diff := cmp.Diff(stock.Spec, w.Deployment("coredns").Spec) + cmp.Diff(stockConfig, w.ConfigMap("coredns")); diff != "" {
			t.Errorf("stock changed in more than its replicas:\n%s", diff)
		}
		if note := w.Deployment("coredns").Annotations["podptr.github.io/note"]; !strings.Contains(note, `only after "kubectl podptr install"`) {
			t.Errorf("stock has the note %q", note)
		}
		if !strings.HasSuffix(w.Output.String(), "kubectl podptr test\n") {
			t.Errorf("it does not end by suggesting a test:\n%s", &w.Output)
		}
		d := w.Deployment(clusterdns.Name)
		if d.Labels["k8s-app"] != "" || d.Spec.Template.Labels["k8s-app"] != "kube-dns" {
			t.Errorf("labels %v and pod labels %v: kubeadm needs k8s-app on the pods alone", d.Labels, d.Spec.Template.Labels)
		}
		if clusterdns.Replicas(d) != 3 || d.Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue() != 0 {
			t.Errorf("got %d replicas and %v, want 3 and none unavailable", clusterdns.Replicas(d), d.Spec.Strategy)
		}
		w.OK(uninstall.Run(ctx, w.Env))
		w.WantDump(original)
	})
}

func TestBadImageGetsNoQueries(t *testing.T) {
	for image, cause := range map[string]string{
		fakecluster.MissingImage:  "cannot get the image example.org/missing:1: ErrImagePull: not found",
		fakecluster.CrashingImage: "exited with code 1 (Error); its log ends:\n  Unknown directive",
		fakecluster.DeafImage:     "it answers SERVFAIL",
		fakecluster.UnsyncedImage: "has not synced",
	} {
		for _, fixture := range []string{"stock.yaml", "format-1.yaml"} {
			t.Run(image+"/"+fixture, func(t *testing.T) {
				fakecluster.Run(t, fixture, func(ctx context.Context, w *fakecluster.World) {
					before := w.Dump()
					w.WantError(Run(ctx, w.Env, Options{Image: image}), cause)
					w.WantDump(before)
					if strings.Contains(w.Output.String(), "Waiting for the pods") {
						t.Errorf("it got past the trial:\n%s", &w.Output)
					}
				})
			})
		}
	}
}

func TestUpgradeKeepsTheOperatorsWork(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.EditDeployment(clusterdns.Name, func(d *appsv1.Deployment) {
			d.Spec.Replicas, d.Spec.Template.Spec.PriorityClassName = new(int32(5)), "high"
		})
		w.EditCorefile("coredns", "errors", "log")
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.SecondImage}))
		if got := w.ConfigMap(clusterdns.Name).Data["Corefile"]; !strings.Contains(got, "alias svc db") || !strings.Contains(got, "log") {
			t.Errorf("the options or stock's change are missing from:\n%s", got)
		}
		d := w.Deployment(clusterdns.Name)
		if pod := d.Spec.Template.Spec; clusterdns.Replicas(d) != 5 || pod.PriorityClassName != "high" || pod.Containers[0].Image != fakecluster.SecondImage {
			t.Errorf("got %d replicas of %+v", clusterdns.Replicas(d), pod)
		}
		if want := "To go back: kubectl podptr install --image " + fakecluster.FirstImage; !strings.Contains(w.Output.String(), want) {
			t.Errorf("want %q in:\n%s", want, &w.Output)
		}
		w.OK(uninstall.Run(ctx, w.Env))
		if got := clusterdns.Replicas(w.Deployment("coredns")); got != 5 {
			t.Errorf("stock came back with %d replicas, want the 5 that served before", got)
		}
	})
}

func TestEditsToTheCopyAreNotLost(t *testing.T) {
	for remedy, apply := range map[string]func(*fakecluster.World){
		"made in stock too": func(w *fakecluster.World) { w.EditCorefile("coredns", "errors", "log") },
		"given up":          func(w *fakecluster.World) { w.Force = true },
	} {
		t.Run(remedy, func(t *testing.T) {
			fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
				w.EditCorefile(clusterdns.Name, "errors", "log")
				w.WantError(Run(ctx, w.Env, Options{Image: fakecluster.SecondImage}), "\n    -    log\n    +    errors\n")
				apply(w)
				w.OK(Run(ctx, w.Env, Options{Image: fakecluster.SecondImage}))
			})
		})
	}
}

func TestRecoveryFromADeletedDeployment(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.OK(w.API.AppsV1().Deployments(w.Namespace).Delete(ctx, clusterdns.Name, metav1.DeleteOptions{}))
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))
		if got := clusterdns.Replicas(w.Deployment(clusterdns.Name)); got != 3 {
			t.Errorf("got %d replicas, want the 3 that the ConfigMap records", got)
		}
	})
}

func TestCloneRunsOurImage(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.EditDeployment("coredns", func(d *appsv1.Deployment) {
			c := &d.Spec.Template.Spec.Containers[0]
			c.Command, c.Args, c.ReadinessProbe = []string{"/usr/bin/coredns", "-conf"}, c.Args[1:], nil
			c.SecurityContext = &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
		})
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))
		c := w.Deployment(clusterdns.Name).Spec.Template.Spec.Containers[0]
		if c.Command != nil || !slices.Equal(c.Args, []string{"-conf", "/etc/coredns/Corefile"}) ||
			c.ReadinessProbe.TCPSocket.Port.IntValue() != 53 || !slices.Contains(c.SecurityContext.Capabilities.Add, "NET_BIND_SERVICE") {
			t.Errorf("got %+v, want the image's entrypoint, a probe and the bind capability", c)
		}
	})
}

func TestDryRunIsWhatInstallDoes(t *testing.T) {
	var printed strings.Builder
	var installed string
	var annotations map[string]string
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage, DryRun: &printed}))
		if len(w.Writes) > 0 {
			t.Errorf("it wrote %v", w.Writes)
		}
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))
		installed, annotations = w.Dump(), w.Deployment("coredns").Annotations
	})
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
		for doc := range strings.SplitSeq(printed.String(), "\n---\n") {
			w.Add(doc)
		}
		w.EditDeployment("coredns", func(d *appsv1.Deployment) { d.Spec.Replicas, d.Annotations = new(int32(0)), annotations })
		w.WantDump(installed)
	})
}

func TestImageIsNeededAtFirst(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.WantError(Run(ctx, w.Env, Options{}), "give --image")
	})
}

func TestGoMemoryLimit(t *testing.T) {
	const fromLimit = "- name: GOMEMLIMIT\n  valueFrom:\n    resourceFieldRef:\n      divisor: \"1\"\n      resource: limits.memory\n"
	for name, tc := range map[string]struct {
		stock, installed func(*corev1.Container)
		want             string
	}{
		"from the limit": {want: fromLimit},
		"no limit":       {stock: func(c *corev1.Container) { c.Resources.Limits = nil }},
		"limit removed":  {installed: func(c *corev1.Container) { c.Resources.Limits = nil }},
		"the operator's own": {
			stock: func(c *corev1.Container) { c.Env = []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: "161MiB"}} },
			want:  "- name: GOMEMLIMIT\n  value: 161MiB\n",
		},
		"perhaps in envFrom": {stock: func(c *corev1.Container) { c.EnvFrom = []corev1.EnvFromSource{{}} }},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
				editAndInstall := func(deployment string, edit func(*corev1.Container)) {
					if edit != nil {
						w.EditDeployment(deployment, func(d *appsv1.Deployment) { edit(&d.Spec.Template.Spec.Containers[0]) })
					}
					w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))
				}
				editAndInstall("coredns", tc.stock)
				editAndInstall(clusterdns.Name, tc.installed)
				env := w.Deployment(clusterdns.Name).Spec.Template.Spec.Containers[0].Env
				got, err := yaml.Marshal(env)
				if err != nil || len(env)+len(tc.want) > 0 && string(got) != tc.want {
					t.Errorf("got error %v and:\n%s\nwant:\n%s", err, got, tc.want)
				}
			})
		})
	}
}

func TestProjectedCorefile(t *testing.T) {
	volume := func(corefile string) corev1.VolumeSource {
		var sources []corev1.VolumeProjection
		for _, name := range []string{"absent", "custom", corefile} {
			sources = append(sources, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: name}}})
		}
		return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}
	}
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.Add(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "kube-system", "name": "custom"}, "data": {"a.server": "#"}}`)
		w.EditDeployment("coredns", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Volumes[0].VolumeSource = volume("coredns") })
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.SecondImage}))
		if diff := cmp.Diff(volume(clusterdns.Name), w.Deployment(clusterdns.Name).Spec.Template.Spec.Volumes[0].VolumeSource); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestServiceOfAnotherName(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.Delete("services/kube-dns")
		w.Add(`{"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "kube-system", "name": "coredns", "labels": {"k8s-app": "coredns"}},
			"spec": {"clusterIP": "10.233.0.3", "selector": {"k8s-app": "kube-dns"}, "ports": [{"port": 53}]}}`)
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))
	})
}

func TestPodptrGetsAtLeastTheReplicasThatItRelieves(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.Scale("coredns", 6)
		w.OK(Run(ctx, w.Env, Options{}))
		if w.Serving() != 6 {
			t.Errorf("%d pods serve, want 6", w.Serving())
		}
	})
}

func TestPrintedCommandsReachTheSameCluster(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		flags := genericclioptions.NewConfigFlags(false)
		flags.Context, flags.KubeConfig, flags.BearerToken = new("prod"), new("/my files/it's"), new("secret")
		w.CommandLine = kube.CommandLineFor(flags)
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))
		const kept = ` --kubeconfig '/my files/it'\''s' --context prod`
		if out := w.Output.String(); !strings.Contains(out, "kubectl podptr uninstall"+kept+"\n") || !strings.HasSuffix(out, "kubectl podptr test"+kept+"\n") {
			t.Errorf("got:\n%s", out)
		}
		w.EditCorefile(clusterdns.Name, "errors", "log")
		w.WantError(Run(ctx, w.Env, Options{}), "kubectl"+kept+" -n kube-system edit configmap coredns")
	})
}
