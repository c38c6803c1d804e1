package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
	"github.com/podptr/podptr/internal/testing/steptest"
	"github.com/podptr/podptr/internal/version"
)

var first, forwardingCapable = Options{Image: fakecluster.FirstImage}, Options{Image: fakecluster.FirstImage, Forward: true}

// kustomized is what "kubectl apply -k deploy/direct" sends.
func kustomized(t *testing.T) string {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), "../../../deploy/direct")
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
			w.OK(w.API.CoreV1().Namespaces().Delete(ctx, "podptr", metav1.DeleteOptions{})) // which a dump has only if it is not install's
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
		w.OK(Standalone(ctx, w.Env, Options{Image: "registry.example.org/podptr:" + version.Tag, Domain: "cluster.local", DryRun: &printed}))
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
		w.OK(Standalone(w.Context(), w.Again(), forwardingCapable))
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
		w.WantError(uninstall.Run(w.Context(), w.Again()), `patch configmap coredns-custom --type=merge --field-manager=podptr -p '{"data":{"podptr.server":null}}'`)
		w.SetCustom("other.server", "")
		w.Forwarded = []string{"10.244.0.0/16"} // the pods have not loaded that yet
		w.WantError(uninstall.Run(w.Context(), w.Again()), "still forwards queries about 10.244.0.0/16")
		w.Forwarded, w.Traffic = nil, true
		w.WantError(uninstall.Run(w.Context(), w.Again()), "queries have arrived at podptr")
		w.Traffic = false
		w.OK(uninstall.Run(w.Context(), w.Again()))
		w.WantDump(before)
		if patches := locksAndScales(); patches != "" {
			t.Errorf("it wrote to cluster DNS: %s", patches)
		}
	})
}

func TestTheStepThatRemains(t *testing.T) {
	const block = "10.244.0.0/16:53 {\n        errors\n        forward . " + fakecluster.StandaloneIP + "\n    }"
	edit := func(old, replacement string) func(*fakecluster.World) {
		return func(w *fakecluster.World) { w.EditCorefile("coredns", old, replacement) }
	}
	for name, tc := range map[string]struct {
		arrange func(*fakecluster.World)
		// What --route forward says, or else why it refuses.
		says, refusal string
	}{
		"AKS":              {arrange: (*fakecluster.World).LikeAKS, says: "create configmap coredns-custom --field-manager=podptr\n    kubectl -n kube-system patch configmap"},
		"AKS, lived in":    {arrange: func(w *fakecluster.World) { w.LikeAKS(); w.SetCustom("own.server", "") }, says: "minutes:\n    kubectl -n kube-system patch configmap"},
		"nobody's":         {arrange: func(*fakecluster.World) {}, says: "edit configmap coredns):\n    " + block},
		"a wider zone":     {arrange: edit(".:53", "10.in-addr.arpa {\nforward . 192.0.2.1\n}\n.:53"), says: "Warning: the forward to 192.0.2.1 in cluster DNS"},
		"another upstream": {arrange: edit("/etc/resolv.conf", "192.0.2.1"), says: "Warning: the forward to 192.0.2.1"},
		"hosts":            {arrange: edit("errors", "hosts {\n10.244.9.9 vm.example.org\nfallthrough\n}"), says: "Warning: the hosts plugin"},
		"other hosts":      {arrange: edit("errors", "hosts {\n192.0.2.9 vm.example.org\nfallthrough\n}"), says: block},
		"pods' names":      {arrange: edit("fallthrough", "endpoint_pod_names\nfallthrough"), says: "Warning: the kubernetes plugin's endpoint_pod_names"},
		"EKS":              {arrange: editOriginal(func(d *appsv1.Deployment) { d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "eks"}} }), refusal: "the EKS add-on manages"},
		"RKE2":             {arrange: annotate("meta.helm.sh/release-name", "rke2-coredns"), refusal: "RKE2 manages"},
		"Helm":             {arrange: annotate("meta.helm.sh/release-name", "dns"), refusal: "the Helm release dns manages"},
		"the same zone":    {arrange: edit(".:53", "244.10.in-addr.arpa {\nforward . 192.0.2.1\n}\n.:53"), refusal: "takes the reverse zone"},
		"kubespray":        {arrange: func(w *fakecluster.World) { w.NodesAskClusterDNS = true }, refusal: "in a loop"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
				tc.arrange(w)
				before := w.Dump()
				err := Standalone(w.Context(), w.Env, Options{Image: fakecluster.FirstImage, Forward: true})
				if out := w.Output.String(); tc.refusal != "" {
					w.WantError(err, tc.refusal)
					w.WantError(err, "Use the direct route")
					w.WantDump(before)
				} else if w.OK(err); !strings.Contains(out, tc.says) || strings.Contains(out, "Warning") != strings.Contains(tc.says, "Warning") {
					t.Errorf("want %q in:\n%s", tc.says, out)
				}

				w.OK(Standalone(w.Context(), w.Again(), first))
				out := w.Output.String()
				if !steptest.Has(out, remedy.NameInDNSConfig) || strings.Contains(out, "Warning") || strings.Contains(out, "--route forward") != (tc.refusal == "" || w.NodesAskClusterDNS) {
					t.Errorf("without --route, got:\n%s", out)
				}
			})
		})
	}
}

func TestStandaloneTakesTheClustersDomain(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.EditCorefile("coredns", "cluster.local", "corp.example")
		for want, forward := range map[string]bool{"podptr corp.example\n": false, "kubernetes corp.example ": true} {
			var printed strings.Builder
			w.OK(Standalone(ctx, w.Again(), Options{Image: fakecluster.FirstImage, Forward: forward, DryRun: &printed}))
			if got := printed.String(); strings.Contains(got, "cluster.local") || !strings.Contains(got, want) {
				t.Errorf("got:\n%s", got)
			}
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
		"give it with --cluster-domain":      {func(w *fakecluster.World) { w.Delete("services/kube-dns") }, first},
		"create clusterroles":                {func(w *fakecluster.World) { w.Deny = "user create clusterroles" }, first},
		"watch endpointslices":               {func(w *fakecluster.World) { w.Deny = "user escalate clusterroles, user watch endpointslices" }, forwardingCapable},
		"the pod's own container is called":  {func(*fakecluster.World) {}, Options{Image: "x", Overrides: `{"spec": {"containers": [{"name": "podptr"}]}}`}},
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
		}, "values of the Helm release dns", "take out its stanza in the values of the Helm release dns"},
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
		w.OK(Standalone(ctx, w.Env, first))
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
					if err := installing(w); err != nil && kind != "killed" && !strings.Contains(err.Error(), "Rollback stopped") {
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
