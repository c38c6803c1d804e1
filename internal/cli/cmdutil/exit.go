package cmdutil

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// The exit codes, other than 0, of the commands that judge a cluster: check and test.
const (
	// ExitFault means that the command has seen a fault.
	ExitFault = 1
	// ExitUnknown means that it could not tell whether there is one.
	ExitUnknown = 2
)

// An ExitError ends the program with Code. Message is empty if the command's report has said all.
type ExitError struct {
	Code    int
	Message string
}

func (e ExitError) Error() string { return e.Message }

// ExitCode is the method that the root command looks for.
func (e ExitError) ExitCode() int { return e.Code }

// UsageError is the error for a mistake in cmd's command line.
func UsageError(cmd *cobra.Command, err error) error {
	return ExitError{ExitUnknown, Escape(fmt.Sprintf("%v; see %q", err, cmd.CommandPath()+" --help"))}
}

// Errors returns one error that the root command prints as several, each after "error: ". It is nil if there are no texts.
func Errors(texts ...string) error {
	if len(texts) == 0 {
		return nil
	}
	return errors.New(strings.Join(texts, "\nerror: "))
}
