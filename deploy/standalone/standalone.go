// Package standalone holds the manifests in this directory, from which "kubectl podptr install --standalone" makes its objects.
package standalone

import "embed"

// ExampleClusterDNS stands for the address of cluster DNS in Corefile.cluster-dns.
const ExampleClusterDNS = "192.0.2.53"

// Files are the manifests, the Corefile that asks only the node's resolvers, and the one that asks cluster DNS.
//
//go:embed *.yaml Corefile Corefile.cluster-dns
var Files embed.FS
