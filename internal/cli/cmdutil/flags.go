// Package cmdutil is what the command lines of all commands share: flags, signals, exit codes and output.
package cmdutil

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
)

// CheckImage returns an error if the user has given the flag a value that cannot name an image.
func CheckImage(cmd *cobra.Command, flag, example string) error {
	f := cmd.Flags().Lookup(flag)
	if image := f.Value.String(); f.Changed && (image == "" || strings.ContainsFunc(image, unicode.IsSpace) || strings.Contains(image, "://")) {
		return fmt.Errorf("--%s is %q, but must name an image, such as %s", flag, image, example)
	}
	return nil
}

// CheckDomain checks the value of --cluster-domain, and puts it in lower case without a final dot.
func CheckDomain(cmd *cobra.Command, domain *string) error {
	*domain = strings.ToLower(strings.TrimSuffix(*domain, "."))
	if cmd.Flags().Changed("cluster-domain") && len(validation.IsDNS1123Subdomain(*domain)) > 0 {
		return fmt.Errorf("--cluster-domain is %q, but must be a domain, such as cluster.local", *domain)
	}
	return nil
}
