package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

// installations are the kinds of cluster that the commands meet.
var installations = map[string]struct {
	fixture string
	arrange func(*world)
}{
	"none":               {"stock.yaml", func(*world) {}},
	"no DNS pods":        {"stock.yaml", func(w *world) { w.LikeAKS(); w.Scale("coredns", 0) }},
	"replacement":        {"format-1.yaml", func(*world) {}},
	"edited replacement": {"format-1.yaml", func(w *world) { w.EditCorefile(clusterdns.Name, "errors", "log") }},
	"built in": {"stock.yaml", func(w *world) {
		managers["Helm"](w, "")
		w.SetImage("coredns", fakecluster.FirstImage)
		w.EditCorefile("coredns", "errors", "podptr")
	}},
	"unused standalone": {"stock.yaml", installStandalone},
	"direct standalone": {"stock.yaml", bases["standalone"].arrange},
	"forwarded standalone": {"stock.yaml", func(w *world) {
		w.LikeAKS()
		installForwardingCapable(w)
		forwardPodZone(w)
	}},
	"standalone from manifests": {"stock.yaml", func(w *world) {
		w.Add(kustomized(w, "standalone"))
		w.GiveAddress("podptr")
		w.Add(policy)
		w.AddPod("etcd-0", []string{"10.244.1.2"}, fakecluster.StandaloneIP)
	}},
}

// kustomized is what "kubectl apply -k" sends for a directory under deploy.
func kustomized(w *world, directory string) string {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), "../../deploy/"+directory)
	w.OK(err)
	text, err := resources.AsYaml()
	w.OK(err)
	return string(text)
}

func installStandalone(w *world) { mustRun(w, "install --standalone --image "+fakecluster.FirstImage) }

func installForwardingCapable(w *world) {
	mustRun(w, "install --standalone --route forward --image "+fakecluster.FirstImage)
}

func forwardPodZone(w *world) {
	w.SetCustom("podptr.server", "10.244.0.0/16 {\nforward . "+fakecluster.StandaloneIP+"\n}\n")
	w.Forwarded = []string{"10.244.0.0/16"}
}

// commandLines are all but test, which needs an etcd; its package has the same test.
var commandLines = []string{
	"status -o json",
	"check -A -o json",
	"install --timeout 40s --image " + fakecluster.SecondImage,
	"install --dry-run --image " + fakecluster.SecondImage,
	"install --timeout 40s --standalone --cluster-domain cluster.local --image " + fakecluster.SecondImage,
	"install --timeout 40s --standalone --route forward --image " + fakecluster.SecondImage,
	"install --timeout 40s --standalone --route direct",
	"configure --timeout 40s --set 'assume db/etcd'",
	"uninstall --timeout 40s",
	"uninstall --dry-run",
}

// An outcome is what one run of a command has said and done.
type outcome struct {
	code   int
	output string
	// verdict is the part of the output that does not vary from run to run.
	verdict string
	dump    string
	deleted sets.Set[string]
	reads   []string // without repeats, in their order
	lostDNS bool
}

var (
	// trialName is a trial pod's, which is random.
	trialName = regexp.MustCompile(`-trial-\w+`)
	// progress is what the commands say on their way, which a second try of a read may lengthen.
	progress = regexp.MustCompile(`(?m)^(Checking|Watching|Waiting) .*\n`)
)

// arranged returns a world with one of the installations and an etcd, for tests to copy.
func arranged(t *testing.T, installation string) (arranged *world) {
	fakecluster.Run(t, installations[installation].fixture, func(_ context.Context, w *world) {
		installations[installation].arrange(w)
		w.Add(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "db"}}`)
		w.AddEtcd("db", "etcd")
		arranged = w
	})
	return arranged
}

// runWithFault runs a command line in a copy of a world, while one read fails with err.
func runWithFault(t *testing.T, start *world, line, failing string, err error) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		w := start.Copy(t)
		namesBefore := w.Names()
		w.FailRead = func(read string) error {
			if read = trialName.ReplaceAllString(read, "-trial"); !slices.Contains(o.reads, read) {
				o.reads = append(o.reads, read)
			}
			if read == failing {
				return err
			}
			return nil
		}
		stdout, stderr, code := podptr(w, line)
		o.code, o.output, o.dump = code, stdout+stderr, w.Dump()
		o.verdict = progress.ReplaceAllString(trialName.ReplaceAllString(o.output, "-trial"), "")
		o.deleted = namesBefore.Difference(w.Names())
		o.lostDNS = w.History[0] > 0 && slices.Contains(w.History, 0)
	})
	return o
}

// Each read of each command fails in turn, for as long as the command runs. The command gives the verdict that it gives
// without the failure, or else says what it could not read. It never deletes more, nor succeeds where it would have failed.
func TestEveryReadFails(t *testing.T) {
	failures := map[string]error{
		"500": apierrors.NewInternalError(errors.New("etcd is down")),
		"403": apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by RBAC")),
	}
	for installation := range installations {
		for _, line := range commandLines {
			t.Run(installation+"/"+line, func(t *testing.T) {
				t.Parallel()
				start := arranged(t, installation)
				sound := runWithFault(t, start, line, "", nil)
				for _, read := range sound.reads {
					for status, err := range failures {
						got := runWithFault(t, start, line, read, err)
						if fault := compare(sound, got, err); fault != "" {
							t.Errorf("with a %s for %q, %s. It exits with %d after:\n%s\nWithout, it exits with %d after:\n%s", status, read, fault, got.code, got.output, sound.code, sound.output)
						}
					}
				}
			})
		}
	}
}

// compare returns what is wrong with a run in which a read has failed with err, or "".
func compare(sound, got outcome, err error) string {
	saysSo := strings.Contains(got.output, err.Error()) || strings.Contains(got.output, "you are forbidden to") || strings.Contains(got.output, "you lack permission")
	switch {
	case got.lostDNS:
		return "it has ended cluster DNS"
	case got.deleted.Difference(sound.deleted).Len() > 0:
		return fmt.Sprintf("it has also deleted %v", sets.List(got.deleted.Difference(sound.deleted)))
	case got.code == 0 && sound.code != 0:
		return "it succeeds"
	case got.code == 0 && got.dump != sound.dump && !strings.Contains(got.output, "stays, if there is one"):
		return "it succeeds with another result"
	case (got.code != sound.code || got.verdict != sound.verdict) && !saysSo:
		return "it gives another verdict, and does not name the failure"
	}
	return ""
}

func TestAReadThatFailsOnceIsTriedAgain(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
		bases["standalone"].arrange(w)
		want, failed := mustRun(w, "status"), sets.New[string]()
		w.FailRead = func(read string) error {
			if failed.Has(read) {
				return nil
			}
			failed.Insert(read)
			return apierrors.NewInternalError(errors.New("etcd's leader has changed"))
		}
		if got := mustRun(w, "status"); got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	})
}
