// Package exit has the exit codes of the commands that judge a cluster, check and test.
package exit

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/podptr/podptr/internal/cli/terminal"
)

// The exit codes other than 0.
const (
	// Fault means that the command has seen a fault.
	Fault = 1
	// Unknown means that it could not tell whether there is one.
	Unknown = 2
)

// An Error ends the program with Code. Message is empty if the command's report has said all.
type Error struct {
	Code    int
	Message string
}

func (e Error) Error() string { return e.Message }

// ExitCode is the method that the root command looks for.
func (e Error) ExitCode() int { return e.Code }

// Usage is the error for a mistake in cmd's command line.
func Usage(cmd *cobra.Command, err error) error {
	return Error{Unknown, terminal.Escape(fmt.Sprintf("%v; see %q", err, cmd.CommandPath()+" --help"))}
}
