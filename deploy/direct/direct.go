// Package direct holds the manifests of the direct-only standalone, from which "kubectl podptr install --standalone" makes its objects.
package direct

import "embed"

// Files are the manifests and the Corefile.
//
//go:embed *.yaml Corefile
var Files embed.FS
