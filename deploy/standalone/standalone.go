// Package standalone holds the manifests in this directory, from which "kubectl podptr install --standalone" makes its objects.
package standalone

import "embed"

// Files are the manifests and the Corefile.
//
//go:embed *.yaml Corefile
var Files embed.FS
