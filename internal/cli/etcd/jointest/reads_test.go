package jointest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podptr/podptr/internal/cli/cmdutil"
)

// An outcome is what one run of the command has said and done.
type outcome struct {
	code    int
	output  string
	verdict string
	reads   []string // without repeats, in their order
	left    []string // the cluster's objects
}

var runName = regexp.MustCompile(runPrefix + `\w{5}`)

// describeRead is "" for a request that changes something.
func describeRead(a k8stesting.Action) string {
	var name string
	if get, ok := a.(k8stesting.GetAction); ok {
		name = get.GetName()
	}
	resource := a.GetResource().Resource
	if !slices.Contains([]string{"get", "list", "watch"}, a.GetVerb()) && resource != "selfsubjectaccessreviews" {
		return ""
	}
	return runName.ReplaceAllString(fmt.Sprintf("%s %s/%s %s/%s", a.GetVerb(), resource, a.GetSubresource(), a.GetNamespace(), name), "RUN")
}

// runWithFault runs the command beside a run that is alive, while one read fails with err.
func runWithFault(t *testing.T, joiner fate, failing string, err error) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		etcd := newFakeEtcd(t, []string{"a", "b"}, map[string]fate{"b": joiner})
		for _, object := range dnsObjects("cluster.local", "") {
			must(t, etcd.Tracker().Add(object))
		}
		other := workspace{client: etcd, name: runPrefix + "live", namespace: runPrefix + "live", ownsNamespace: true}
		must(t, other.create(t.Context()))
		go other.keepRenewing(t.Context())

		var mu sync.Mutex
		fault := func(a k8stesting.Action) error {
			mu.Lock()
			defer mu.Unlock()
			read := describeRead(a)
			if read != "" && !slices.Contains(o.reads, read) {
				o.reads = append(o.reads, read)
			}
			if read != "" && read == failing {
				return err
			}
			return nil
		}
		etcd.PrependReactor("*", "*", func(a k8stesting.Action) (bool, runtime.Object, error) { err := fault(a); return err != nil, nil, err })
		etcd.PrependWatchReactor("*", func(a k8stesting.Action) (bool, watch.Interface, error) { err := fault(a); return err != nil, nil, err })

		test, progress := etcd.newJoinTest("")
		test.cluster.Client, test.cluster.Dial, test.options.nodes = etcd, etcd.dial, 1
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		r := test.report
		if err := test.run(ctx); err != nil {
			r.Error = err.Error()
		}
		must(t, r.writeJSON(progress))
		exit, _ := errors.AsType[cmdutil.ExitError](r.exit())
		o.code, o.output, o.left = exit.Code, progress.String(), etcd.contents(t)
		o.verdict = fmt.Sprint(r.Route, r.refused(), len(r.Joins), r.Limit != nil, len(r.Warnings), r.Error != "")
		for _, f := range r.Findings {
			o.verdict += " " + string(f.Code)
		}
	})
	return o
}

// Each read fails in turn, for as long as the command runs. The command gives the verdict that it gives without the
// failure, or else says what it could not read. It never deletes more, nor succeeds where it would have failed.
func TestEveryReadFails(t *testing.T) {
	failures := []error{apierrors.NewInternalError(errors.New("etcd is down")), apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by RBAC"))}
	for name, tt := range map[string]struct {
		joiner fate
		code   int
	}{
		"joins":   {fate{joins: true, ownLog: "established TCP streaming connection with remote peer, stream writer"}, 0},
		"refused": {fate{seedLog: refusalOf("10.0.0.2")}, cmdutil.ExitFault},
	} {
		t.Run(name, func(t *testing.T) {
			sound := runWithFault(t, tt.joiner, "", nil)
			if sound.code != tt.code {
				t.Fatalf("without a failure it exits with %d after:\n%s", sound.code, sound.output)
			}
			for _, read := range sound.reads {
				for _, err := range failures {
					got := runWithFault(t, tt.joiner, read, err)
					if fault := compare(sound, got, err); fault != "" {
						t.Errorf("with %q for %q, %s. It exits with %d after:\n%s", err, read, fault, got.code, got.output)
					}
				}
			}
		})
	}
}

// compare returns what is wrong with a run in which a read has failed with err, or "".
func compare(sound, got outcome, err error) string {
	saysSo := strings.Contains(got.output, err.Error()) || strings.Contains(got.output, "you are forbidden to")
	switch {
	case slices.ContainsFunc(sound.left, func(name string) bool { return !slices.Contains(got.left, name) }):
		return "it has deleted more"
	case got.code == 0 && sound.code != 0:
		return "it succeeds"
	case (got.code != sound.code || got.verdict != sound.verdict || len(got.left) != len(sound.left)) && !saysSo:
		return "it gives another verdict, and does not name the failure"
	}
	return ""
}

// A user ID of the test's own choice would be refused where the namespace assigns them.
func TestANamespaceThatCannotBeReadIsNotTakenForAPlainOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := newFakeEtcd(t, []string{"a"}, nil)
		must(t, etcd.Tracker().Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "db"}}))
		etcd.PrependReactor("get", "namespaces", func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("etcd is down") })
		test, _ := etcd.newJoinTest("db")
		wantError(t, test.startSeed(t.Context()), "cannot read namespace db: etcd is down")
	})
}
