package cli

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flynn/go-shlex"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/cli/status"
	"github.com/podptr/podptr/internal/testing/fakecluster"
	"github.com/podptr/podptr/internal/testing/steptest"
)

type world = fakecluster.World

func TestMain(m *testing.M) {
	// The first call starts goroutines for good, which must not be those of a test's fake clock.
	_, stop := cmdutil.InterruptContext(context.Background(), time.Hour)
	stop()
	m.Run()
	steptest.Require("install", "install-standalone", "configure", "uninstall", "commit-manifests", "label-namespace")
}

// podptr runs a command line, as the shell would.
func podptr(w *world, line string) (stdout, stderr string, code int) {
	w.T.Helper()
	return podptrUntil(w.T.Context(), w, line)
}

// podptrUntil is like podptr, with the end of ctx in the role of Ctrl-C.
func podptrUntil(ctx context.Context, w *world, line string) (stdout, stderr string, code int) {
	w.T.Helper()
	args, err := shlex.Split(strings.TrimPrefix(line, "kubectl podptr "))
	w.OK(err)
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	code = run(ctx, args, streams, func(flags *genericclioptions.ConfigFlags) kube.Connector {
		return func() (kube.Cluster, error) {
			cluster := w.Cluster
			cluster.Namespace, cluster.NamespaceGiven = *flags.Namespace, *flags.Namespace != ""
			return cluster, nil
		}
	})
	return out.String(), errOut.String(), code
}

func mustRun(w *world, line string) (stdout string) {
	w.T.Helper()
	stdout, stderr, code := podptr(w, line)
	if code != 0 {
		w.T.Fatalf("%s exits with %d:\n%s%s", line, code, stdout, stderr)
	}
	return stdout
}

func problems(w *world) []status.Problem {
	var report status.Report
	stdout, _, _ := podptr(w, "status -o json")
	_ = json.Unmarshal([]byte(stdout), &report) // there is none if it fails
	return report.Problems
}

// A base is a way of having podptr or not. own is the Deployment and ConfigMap that podptr has there.
type base struct {
	fixture, own string
	arrange      func(*world)
}

var bases = map[string]base{
	"none":     {"stock.yaml", "", func(*world) {}},
	"replaced": {"format-1.yaml", clusterdns.Name, func(*world) {}},
	"standalone": {"stock.yaml", clusterdns.StandaloneName, func(w *world) {
		mustRun(w, "install --standalone --image "+fakecluster.FirstImage)
		w.AddPod("etcd-0", []string{"10.244.1.2"}, fakecluster.StandaloneIP)
	}},
}

func mark(deployment, key, value string) func(*world, string) {
	return func(w *world, own string) {
		w.EditDeployment(strings.Replace(deployment, "OWN", own, 1), func(d *appsv1.Deployment) {
			metav1.SetMetaDataLabel(&d.ObjectMeta, key, value)
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, key, value)
		})
	}
}

// managers stand behind the original CoreDNS. Those whose name begins with "own" stand behind podptr's.
var managers = map[string]func(w *world, own string){
	"nobody":   func(*world, string) {},
	"platform": mark("coredns", "addonmanager.kubernetes.io/mode", "Reconcile"),
	"Helm":     mark("coredns", "meta.helm.sh/release-name", "dns"),
	"Flux":     mark("coredns", "kustomize.toolkit.fluxcd.io/name", "dns"),
	"own Flux": mark("OWN", "kustomize.toolkit.fluxcd.io/name", "dns"),
	"autoscaler": func(w *world, _ string) {
		w.Add(`{"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"namespace": "kube-system", "name": "dns"},
			"spec": {"scaleTargetRef": {"kind": "Deployment", "name": "coredns"}}}`)
	},
	"narrow role": func(w *world, _ string) { w.Deny = "pod watch pods" },
}

func editStanza(stanza string) func(*world, string) {
	return func(w *world, own string) {
		w.EditCorefile(own, map[string]string{clusterdns.Name: "podptr {\n        alias svc db\n    }", clusterdns.StandaloneName: "podptr cluster.local"}[own], stanza)
	}
}

// troubles are named like managers.
var troubles = map[string]func(w *world, own string){
	"well":             func(*world, string) {},
	"original at 0":    func(w *world, _ string) { w.Scale("coredns", 0) },
	"original at 2":    func(w *world, _ string) { w.Scale("coredns", 2) },
	"original edited":  func(w *world, _ string) { w.EditCorefile("coredns", "errors", "log") },
	"no Service":       func(w *world, _ string) { w.Delete("services/kube-dns") },
	"own at 0":         func(w *world, own string) { w.Scale(own, 0) },
	"own at 0, undone": func(w *world, own string) { w.Scale(own, 0); w.Scale("coredns", 2) },
	"own edited":       func(w *world, own string) { w.EditCorefile(own, "errors", "log") },
	"own pods deleted": func(w *world, own string) { w.Delete("deployments/" + own) },
	"own map deleted":  func(w *world, own string) { w.Delete("configmaps/" + own) },
	"own wrong domain": editStanza("podptr 10.244.0.0/16 db"),
	"own bad options":  editStanza("podptr cluster.local {\nwait 10s\nassume db/etcd DB\nttl 1\nttl 2\nfoo\n}"),
	"two Deployments": func(w *world, _ string) {
		w.Add(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "kube-system", "name": "second"},
			"spec": {"selector": {}, "template": {"metadata": {"labels": {"k8s-app": "kube-dns"}}, "spec": {"containers": [{"image": "` + fakecluster.StockImage + `"}]}}}}`)
	},
}

// followers carry out the steps that have podptr's own commands.
var followers = map[remedy.Kind]func(w *world, text string){
	remedy.Install:           func(w *world, text string) { mustRun(w, text) },
	remedy.InstallStandalone: func(w *world, text string) { mustRun(w, text) },
	remedy.Configure:         func(w *world, text string) { mustRun(w, text) },
	remedy.Uninstall: func(w *world, text string) {
		// While no pod serves, it brings DNS back even where it then refuses to delete.
		if _, stderr, code := podptr(w, text); code != 0 && !strings.Contains(stderr, "nothing was deleted") || w.Serving() == 0 {
			w.T.Fatalf("%s exits with %d:\n%s", text, code, stderr)
		}
	},
	remedy.CommitManifests: func(w *world, text string) {
		w.Apply(mustRun(w, text))
		if !strings.Contains(text, "--standalone") {
			w.Scale("coredns", 0)
		}
	},
}

// In every state, each command that status or a refusal advises is accepted, and the problem that status printed it for is then gone.
func TestACommandIsAdvisedOnlyWhereItIsAccepted(t *testing.T) {
	followed := map[remedy.Kind]int{}
	for baseName, b := range bases {
		for managerName, manager := range managers {
			for troubleName, trouble := range troubles {
				if b.own == "" && (strings.HasPrefix(managerName, "own") || strings.HasPrefix(troubleName, "own")) {
					continue
				}
				t.Run(baseName+"/"+managerName+"/"+troubleName, func(t *testing.T) {
					followAll(t, followed, func(test func(*world)) {
						fakecluster.Run(t, b.fixture, func(_ context.Context, w *world) {
							b.arrange(w)
							manager(w, b.own)
							trouble(w, b.own)
							test(w)
						})
					})
				})
			}
		}
	}
	for kind := range followers {
		if followed[kind] == 0 {
			t.Errorf("no state has the step %q", kind.Format)
		}
	}
}

// followAll takes each printed step in a world of its own, which inState provides.
func followAll(t *testing.T, followed map[remedy.Kind]int, inState func(test func(*world))) {
	printed := map[string]string{} // the code of status's problem, if it is one, by the text with the steps
	inState(func(w *world) {
		for _, p := range problems(w) {
			printed[p.Remedy+"\n"] = p.Code
		}
		for _, line := range []string{"configure --dry-run --set 'wait 2s'", "install --image " + fakecluster.FirstImage} {
			before := w.Dump()
			if _, stderr, code := podptr(w, line); code != 0 && w.Dump() == before {
				printed[stderr] = ""
			}
		}
	})
	done := map[string]bool{}
	for _, text := range slices.Sorted(maps.Keys(printed)) {
		for kind, follow := range followers {
			if !steptest.Has(text, kind) {
				continue
			}
			command := steptest.Take(t, text, kind, "REGISTRY", "example.org")
			if done[command+printed[text]] {
				continue
			}
			done[command+printed[text]], followed[kind] = true, followed[kind]+1
			inState(func(w *world) {
				follow(w, command)
				if i := slices.IndexFunc(problems(w), func(p status.Problem) bool { return p.Code == printed[text] && p.Remedy+"\n" == text }); i >= 0 {
					t.Errorf("after %s, status still has %s:\n%s", command, printed[text], text)
				}
			})
		}
	}
}

func TestARepairKeepsAllThatIsSound(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(_ context.Context, w *world) {
		editStanza("podptr 10.244.0.0/16 db 10.0.0.0/33 {\nwait 10s\nassume db/etcd DB\nexclude web\nfoo\n}")(w, clusterdns.Name)
		_, stderr, _ := podptr(w, "install --dry-run")
		mustRun(w, steptest.Take(t, stderr, remedy.Configure))
		if want := "Options: podptr 10.244.0.0/16 cluster.local; exclude web; assume db/etcd\n"; !strings.Contains(mustRun(w, "status"), want) {
			t.Errorf("want %q in:\n%s", want, mustRun(w, "status"))
		}
	})
}

func TestStatusGivesTheRouteThatQueriesTake(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(_ context.Context, w *world) {
		troubles["own at 0, undone"](w, clusterdns.Name)
		if stdout, _, _ := podptr(w, "status -o json"); !strings.Contains(stdout, `"route": "none"`) {
			t.Errorf("got %s", stdout)
		}
	})
}
