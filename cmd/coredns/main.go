// Command coredns is CoreDNS with all its usual plugins, and podptr.
package main

import (
	"errors"
	"log"
	"slices"
	"strings"

	_ "github.com/podptr/podptr"
	"github.com/podptr/podptr/internal/version"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	_ "github.com/coredns/coredns/core/plugin"
	"github.com/coredns/coredns/coremain"
)

func main() {
	directives, err := withPodptr(dnsserver.Directives)
	if err == nil {
		err = dnsserver.SetDirectives(directives)
	}
	if err != nil {
		log.Fatal(err)
	}
	caddy.AppVersion = strings.TrimPrefix(version.Tag, "v")
	coremain.GitCommit = version.Tag // the revision label of coredns_build_info
	coremain.Run()
}

// withPodptr puts podptr directly before cache, where no cached miss can hide a member
// and acl, rewrite and the logs still apply.
func withPodptr(order []string) ([]string, error) {
	at := slices.Index(order, "cache")
	if at < 0 {
		return nil, errors.New("cannot place podptr: this CoreDNS has no cache plugin")
	}
	return slices.Insert(slices.Clone(order), at, "podptr"), nil
}
