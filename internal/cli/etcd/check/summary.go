package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/diagnose"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/kube"
)

// parallelChecks bounds the load on the API server, and on each DNS replica.
const parallelChecks = 8

// status sums up the check of one Service, as its exit code would.
type status string

const (
	statusOK        status = "ok"
	statusFailing   status = "failing"
	statusUnchecked status = "unchecked"
)

// A summary is the output for several Services. Its JSON is an interface: add to it, but rename nothing.
type summary struct {
	Services []entry `json:"services"`

	commands kube.CommandLine
}

type entry struct {
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Status    status  `json:"status"`
	Error     string  `json:"error,omitempty"` // why it is unchecked
	Report    *report `json:"report,omitempty"`
}

// checkAll checks every etcd Service in a namespace, or in all.
func checkAll(ctx context.Context, cluster kube.Cluster, namespace string, given evidence.Given) (*summary, error) {
	reader := evidence.NewReader(cluster, given)
	defer reader.Close()
	services, err := reader.FindEtcdServices(ctx, namespace)
	switch {
	case err != nil:
		return nil, err
	case len(services) == 0 && namespace == "":
		return nil, errors.New("found no etcd that depends on DNS: no Service has port 2380, or members that declare it. " +
			"The control plane's own etcd goes by addresses, and needs no podptr. If you run another, name its Service")
	case len(services) == 0:
		return nil, fmt.Errorf("no Service in namespace %s has port 2380, or members that declare it; name etcd's Service, or try -A", namespace)
	}
	if err := reader.LoadDNS(ctx, services...); err != nil {
		return nil, err
	}
	s := &summary{Services: make([]entry, len(services)), commands: cluster.CommandLine}
	var group errgroup.Group
	group.SetLimit(parallelChecks)
	for i, service := range services {
		group.Go(func() error {
			r, err := check(ctx, reader, service)
			e := entry{Namespace: service.Namespace, Name: service.Name, Status: statusOK, Report: r}
			if err == nil {
				err = r.Unseen
			}
			if r != nil && r.Count(diagnose.Error) > 0 {
				e.Status = statusFailing
			} else if err != nil {
				e.Status, e.Error = statusUnchecked, err.Error()
			}
			s.Services[i] = e
			return ctx.Err()
		})
	}
	return s, group.Wait()
}

func (s *summary) text() string {
	rows := [][]string{{"NAMESPACE", "SERVICE", "MEMBERS", "RUNNING", "QUORUM", "STATUS", "FINDINGS"}}
	var hint string
	for _, e := range s.Services {
		var findings []string
		members, running, quorum := sets.New[string](), sets.New[string](), diagnose.QuorumUnknown
		if e.Report != nil {
			quorum = e.Report.Quorum
			for _, m := range e.Report.Members {
				if members.Insert(m.Name); m.State == diagnose.MemberRunning {
					running.Insert(m.Name)
				}
			}
			for _, f := range e.Report.Findings {
				findings = append(findings, string(f.Code))
			}
		}
		if hint == "" && len(findings) > 0 {
			hint = "For the causes and fixes, name a Service:\n  " + s.commands.PluginCommand("check "+e.Name+" -n "+e.Namespace) + "\n"
		}
		if e.Error != "" {
			findings = append(findings, e.Error)
		}
		rows = append(rows, []string{e.Namespace, e.Name, strconv.Itoa(members.Len()), strconv.Itoa(running.Len()), string(quorum), string(e.Status), strings.Join(findings, ", ")})
	}
	if !slices.ContainsFunc(s.Services, func(e entry) bool { return e.Report == nil || e.Report.NeedsDNS }) {
		hint += "Found no etcd that depends on DNS.\n"
	}
	return cmdutil.Table(rows) + hint
}

func (s *summary) exit() error {
	has := func(status status) bool {
		return slices.ContainsFunc(s.Services, func(e entry) bool { return e.Status == status })
	}
	switch {
	case has(statusFailing):
		return cmdutil.ExitError{Code: cmdutil.ExitFault}
	case has(statusUnchecked):
		return unchecked(errors.New("could not check every Service"))
	}
	return nil
}
