package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/internal/cli/configure"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/status"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
	"github.com/podptr/podptr/internal/version"
)

var first = Options{Image: fakecluster.FirstImage}

// kustomized is what "kubectl apply -k deploy/standalone" sends.
func kustomized(t *testing.T) string {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), "../../../deploy/standalone")
	if err != nil {
		t.Fatal(err)
	}
	text, err := resources.AsYaml()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestStandaloneMakesWhatTheManifestsHave(t *testing.T) {
	dump := func(manifests func(context.Context, *fakecluster.World) string) (lines []string) {
		fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
			w.Delete("services/kube-dns") // which the manifests know nothing of
			w.Add(manifests(ctx, w))
			text, err := yaml.JSONToYAML([]byte(w.Dump()))
			w.OK(err)
			for line := range strings.Lines(regexp.MustCompile(`podptr-[a-z0-9]{10}\b`).ReplaceAllString(string(text), "podptr")) { // the generated ConfigMap's name
				if word := strings.TrimSpace(line); !strings.Contains(line, "podptr.github.io/") && word != "labels:" && word != "annotations:" {
					lines = append(lines, line)
				}
			}
		})
		return lines
	}
	want := dump(func(context.Context, *fakecluster.World) string { return kustomized(t) })
	got := dump(func(ctx context.Context, w *fakecluster.World) string {
		var printed strings.Builder
		w.OK(Standalone(ctx, w.Cluster, Options{Image: "registry.example.org/podptr:" + version.Tag, Domain: "cluster.local", DryRun: &printed}))
		return printed.String()
	})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-kustomize +install):\n%s", diff)
	}
}

func TestTheLifeOfAStandalone(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
		w.LikeAKS()
		w.SetCustom("other.server", "")
		before := w.Dump()
		locksAndScales := func() (patches string) {
			for _, action := range w.API.Actions() {
				if action.GetNamespace() == "kube-system" && action.GetVerb() == "patch" {
					patches += fmt.Sprint(action)
				}
			}
			return patches
		}
		w.OK(Standalone(w.Context(), w.Again(), first))
		w.OK(Standalone(w.Context(), w.Again(), Options{Image: fakecluster.SecondImage}))
		if want := "To go back: kubectl podptr install --standalone --image " + fakecluster.FirstImage; !strings.Contains(w.Output.String(), want) {
			t.Errorf("want %q in:\n%s", want, &w.Output)
		}
		edits, err := corefile.ParseEdits([]string{"assume db/etcd"}, nil)
		w.OK(err)
		w.OK(configure.Run(w.Context(), w.Again(), edits))
		w.OK(Standalone(w.Context(), w.Again(), Options{}))
		if got := w.ConfigMap("podptr").Data["Corefile"]; !strings.Contains(got, "assume db/etcd") {
			t.Errorf("got the Corefile:\n%s", got)
		}

		w.SetCustom("podptr.server", "10.244.0.0/16 {\nforward . "+fakecluster.StandaloneIP+"\n}")
		w.AddPod("etcd-0", []string{"10.244.0.2"}, fakecluster.StandaloneIP)
		w.WantError(uninstall.Run(w.Context(), w.Again()), "among them db/etcd-0")
		w.OK(w.API.CoreV1().Pods("db").Delete(w.Context(), "etcd-0", metav1.DeleteOptions{}))
		w.WantError(uninstall.Run(w.Context(), w.Again()), `patch configmap coredns-custom --type=merge -p '{"data": {"podptr.server": null}}'`)
		_, err = status.Inspect(w.Context(), w.Again()) // after which the pods have loaded that
		w.OK(err)
		w.SetCustom("other.server", "")
		w.NotReloaded = true
		w.WantError(uninstall.Run(w.Context(), w.Again()), "still forwards queries about 10.244.0.0/16")
		w.NotReloaded = false
		w.OK(uninstall.Run(w.Context(), w.Again()))
		w.WantDump(before)
		if patches := locksAndScales(); patches != "" {
			t.Errorf("it wrote to cluster DNS: %s", patches)
		}
	})
}

func TestTheStepThatRemains(t *testing.T) {
	const block = "10.244.0.0/16:53 {\n        errors\n        forward . " + fakecluster.StandaloneIP + "\n    }"
	for name, tc := range map[string]struct {
		arrange func(*fakecluster.World)
		says    []string
	}{
		"AKS":      {(*fakecluster.World).LikeAKS, []string{"--from-literal='podptr.server=" + block, "depend on podptr"}},
		"nobody's": {func(*fakecluster.World) {}, []string{"kubectl -n kube-system edit configmap coredns", block}},
		"EKS":      {editOriginal(func(d *appsv1.Deployment) { d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "eks"}} }), []string{"which is the whole file", block}},
		"k0s":      {label("k0s.k0sproject.io/stack", "coredns"), []string{"searches: [NAMESPACE.svc.cluster.local, ", "kubectl podptr test --dns " + fakecluster.StandaloneIP}},
		"a wider zone": {func(w *fakecluster.World) {
			w.EditCorefile("coredns", ".:53", "10.in-addr.arpa {\nforward . 192.0.2.1\n}\n.:53")
		}, []string{"Warning: cluster DNS forwards 10.in-addr.arpa. to 192.0.2.1", block}},
		"the same zone": {func(w *fakecluster.World) {
			w.EditCorefile("coredns", ".:53", "244.10.in-addr.arpa {\nforward . 192.0.2.1\n}\n.:53")
		}, []string{"in place of its own forward", "Warning"}},
		"another upstream": {func(w *fakecluster.World) { w.EditCorefile("coredns", "/etc/resolv.conf", "192.0.2.1") }, []string{"Warning: cluster DNS forwards . to 192.0.2.1"}},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
				tc.arrange(w)
				w.OK(Standalone(ctx, w.Cluster, first))
				out := w.Output.String()
				if slices.ContainsFunc(tc.says, func(s string) bool { return !strings.Contains(out, s) }) || strings.Contains(out, "Warning") != strings.Contains(fmt.Sprint(tc.says), "Warning") {
					t.Errorf("want %q in:\n%s", tc.says, out)
				}
			})
		})
	}
}

func TestStandaloneTakesTheClustersDomain(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.EditCorefile("coredns", "cluster.local", "corp.example")
		var printed strings.Builder
		w.OK(Standalone(ctx, w.Again(), Options{Image: fakecluster.FirstImage, DryRun: &printed}))
		if got := printed.String(); strings.Contains(got, "cluster.local") || !strings.Contains(got, "kubernetes corp.example ") {
			t.Errorf("got:\n%s", got)
		}
	})
}

func TestStandaloneRefusesBeforeItMakesAnything(t *testing.T) {
	for want, tc := range map[string]struct {
		arrange func(*fakecluster.World)
		options Options
	}{
		"give --image":                       {func(*fakecluster.World) {}, Options{}},
		"but the Corefile has cluster.local": {func(*fakecluster.World) {}, Options{Image: "x", Domain: "corp.example"}},
		"give it with --cluster-domain":      {func(w *fakecluster.World) { w.Scale("coredns", 0) }, first},
		"create clusterroles":                {func(w *fakecluster.World) { w.Deny = "user create clusterroles" }, first},
		"from manifests":                     {func(w *fakecluster.World) { w.Add(kustomized(t)) }, first},
		"ClusterRole podptr was not made": {func(w *fakecluster.World) {
			w.Add(`{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "podptr"}}`)
		}, first},
	} {
		t.Run(want, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
				tc.arrange(w)
				if w.WantError(Standalone(ctx, w.Again(), tc.options), want); len(w.Writes) > 0 {
					t.Errorf("it wrote %v first", w.Writes)
				}
			})
		})
	}
}

func TestCommandsLeaveWhatTheyDidNotInstall(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange              func(*fakecluster.World)
		configure, uninstall string
	}{
		"manifests": {func(w *fakecluster.World) { w.Add(kustomized(t)) }, "in the Corefile of the kustomization", "kubectl delete -k"},
		"Helm": {func(w *fakecluster.World) {
			annotate("meta.helm.sh/release-name", "dns")(w)
			w.SetImage("coredns", fakecluster.FirstImage)
			w.EditCorefile("coredns", "errors", "podptr")
		}, "values of the Helm release dns", "take out its stanza in the servers among the values of the Helm release dns"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
				tc.arrange(w)
				w.WantError(configure.Run(ctx, w.Again(), corefile.Edits{}), tc.configure)
				if w.WantError(uninstall.Run(ctx, w.Again()), tc.uninstall); len(w.Writes) > 0 {
					t.Errorf("it wrote %v", w.Writes)
				}
			})
		})
	}
}

func TestStandaloneDoesWithoutAPriority(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.Intercept = func(write func() error) error {
			if w.Writes[len(w.Writes)-1] == "create priorityclasses" {
				return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by policy"))
			}
			return write()
		}
		w.OK(Standalone(ctx, w.Cluster, first))
		if got := w.Deployment("podptr").Spec.Template.Spec.PriorityClassName; got != "" || !strings.Contains(w.Output.String(), "no high priority") {
			t.Errorf("got the class %q after:\n%s", got, &w.Output)
		}
	})
}

// A fault at any write leaves nothing of a new standalone, and a killed command is finished by the next.
func TestEveryFaultOfAStandalone(t *testing.T) {
	installing := func(w *fakecluster.World) error { return Standalone(w.Context(), w.Again(), first) }
	removing := func(w *fakecluster.World) error { return uninstall.Run(w.Context(), w.Again()) }
	var writes []string
	var installWrites int
	var installed string
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
		w.OK(installing(w))
		installWrites, installed = len(w.Writes), w.Dump()
		w.OK(removing(w))
		writes = w.Writes
	})
	for n, write := range writes {
		for _, kind := range []string{"reply lost", "killed"} {
			t.Run(fmt.Sprint(kind, " at ", n, " ", write), func(t *testing.T) {
				fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
					before, healthy := w.Dump(), w.Intercept
					w.Intercept = func(write func() error) error {
						switch at := len(w.Writes) - 1; {
						case at >= n && kind == "killed":
							return apierrors.NewUnauthorized("killed")
						case at == n:
							return errors.Join(write(), io.ErrUnexpectedEOF)
						}
						return write()
					}
					if err := installing(w); err != nil && kind != "killed" && !strings.Contains(err.Error(), "Stopped short") {
						w.WantDump(before)
					}
					if n < installWrites {
						w.Intercept = healthy
						w.OK(installing(w))
					}
					w.WantDump(installed)
					if removing(w) != nil {
						w.Intercept = healthy
						w.OK(removing(w))
					}
					w.WantDump(before)
				})
			})
		}
	}
}
