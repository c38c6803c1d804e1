package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/podptr/podptr/e2e/internal/lab"
)

var joinsPattern = flag.String("joins", ".", "the benchmarks of joins to run, as for go test -bench: Counts, PeerOnAVM, Alternatives, Restarts, Limit or Timeouts")

// joins runs the benchmarks of real etcd members, which start a cluster of their own.
func joins() error {
	if !wanted("joins") {
		return nil
	}
	cmd := exec.Command("go", "test", "-run=^$", "-bench="+*joinsPattern, "-benchtime=1x", "-timeout=1h", "./bench/joins")
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(lab.Root(), "e2e"), os.Stdout, os.Stderr
	return cmd.Run()
}
