// Package version names the release that a binary was built from.
package version

// Tag is the release's Git and image tag: the CoreDNS version it is built on,
// then podptr's own count. It is a constant so that "go install" needs no linker flags.
const Tag = "v1.15.0-podptr.4"
