// Package corefile reads a cluster's Corefile, and adds podptr to it or changes its
// options without disturbing anything else. It never opens imported files or expands variables,
// since both belong to the pod and not to the machine it runs on.
package corefile

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/parse"
	"github.com/coredns/coredns/plugin/pkg/transport"
	"github.com/miekg/dns"
)

const (
	defaultMetricsPort = 9153

	// maxImports is caddy's own limit, which also ends a cycle of snippets.
	maxImports = 10000
)

var reverseRoots = plugin.Zones{"in-addr.arpa.", "ip6.arpa."}

// File is a parsed Corefile that serves a cluster domain. It is immutable.
type File struct {
	src        string
	port       int
	statements []*statement
	blocks     []*block
	main       *block // the block that serves the cluster domain
	domain     string
	imports    []string // files, whose content is unknown
}

// A block is a server block.
type block struct {
	*statement
	zones      plugin.Zones // those it serves as plain DNS on the file's port
	directives []*statement // its body, with snippets expanded
}

func (b *block) kubernetes() *statement { return find(b.directives, "kubernetes") }

// isView reports whether the block takes only some clients or queries.
func (b *block) isView() bool { return find(b.directives, "view") != nil }

// hidesCluster reports whether the block is a view whose clients get no cluster names from it.
func (b *block) hidesCluster() bool { return b.isView() && b.kubernetes() == nil }

// kubernetesZones returns the zones of the block's kubernetes plugin, if it has one.
func (b *block) kubernetesZones() plugin.Zones {
	k := b.kubernetes()
	switch {
	case k == nil:
		return nil
	case len(k.args()) == 0:
		return b.zones
	}
	return plugin.OriginsFromArgsOrServerBlock(k.args(), nil)
}

// A DomainError says that a Corefile, which CoreDNS may well accept, does not show a cluster domain.
type DomainError struct{ error }

// Parse reads a Corefile, of which the server blocks on port make up cluster DNS.
// It fails unless one of them has the kubernetes plugin, or the file is that of a direct-only standalone.
func Parse(src string, port int) (*File, error) {
	statements, err := parseStatements(src)
	if err != nil {
		return nil, err
	}
	f := &File{src: src, port: port, statements: statements}
	e := expander{snippets: map[string]*statement{}}
	for _, s := range statements {
		switch name := s.name(); {
		case name == "import":
			e.files = append(e.files, s.args()...)
		case len(s.words) == 1 && strings.HasPrefix(name, "(") && strings.HasSuffix(name, ")"):
			e.snippets[name[1:len(name)-1]] = s
		default:
			b := &block{statement: s}
			if b.zones, err = zonesOn(port, s); err != nil {
				return nil, err
			}
			if b.directives, err = e.expand(s.body); err != nil {
				return nil, err
			}
			f.blocks = append(f.blocks, b)
		}
	}
	f.imports = e.files
	if err := f.findDomain(); err != nil {
		return nil, DomainError{err}
	}
	return f, nil
}

type expander struct {
	snippets map[string]*statement
	files    []string
	count    int
}

func (e *expander) expand(body []*statement) ([]*statement, error) {
	var out []*statement
	for _, s := range body {
		if s.name() != "import" || len(s.words) != 2 {
			out = append(out, s)
			continue
		}
		snippet, ok := e.snippets[s.last().text]
		if !ok {
			e.files = append(e.files, s.last().text)
			continue
		}
		if e.count++; e.count > maxImports {
			return nil, fmt.Errorf("line %d: snippet %s imports itself", s.line(), snippet.name())
		}
		inner, err := e.expand(snippet.body)
		if err != nil {
			return nil, err
		}
		out = append(out, inner...)
	}
	return out, nil
}

// zonesOn returns the zones that a server block serves as plain DNS on port.
func zonesOn(port int, s *statement) (plugin.Zones, error) {
	var zones plugin.Zones
	for _, key := range s.texts() {
		scheme, address := parse.Transport(strings.TrimSuffix(key, ","))
		if scheme != transport.DNS || address == "" {
			continue
		}
		// A port left out or left to a variable is the one the Deployment chose.
		if zone, p, ok := strings.Cut(address, ":"); ok && hasVariable(p) {
			address = zone
		}
		hosts, p, err := plugin.SplitHostPort(address)
		if err != nil {
			return nil, fmt.Errorf("line %d: server block %q: %w", s.line(), key, err)
		}
		if p == "" || p == strconv.Itoa(port) {
			zones = append(zones, hosts...)
		}
	}
	zones.Normalize()
	return zones, nil
}

func hasVariable(s string) bool { return strings.Contains(s, "{$") || strings.Contains(s, "{%") }

func isReverse(zone string) bool { return reverseRoots.Matches(zone) != "" }

func (f *File) findDomain() error {
	// A kubernetes plugin with a connection of its own usually serves another cluster, and a view only some clients.
	unlikely := func(b *block) int {
		switch {
		case find(b.kubernetes().body, "kubeconfig", "endpoint") != nil:
			return 2
		case b.isView():
			return 1
		}
		return 0
	}
	for _, b := range f.blocks {
		if len(b.zones) > 0 && b.kubernetes() != nil && (f.main == nil || unlikely(b) < unlikely(f.main)) {
			f.main = b
		}
	}
	if f.main == nil && f.findDirectOnlyBlock() {
		return nil
	}
	if f.main == nil {
		msg := fmt.Sprintf("no server block on port %d has the kubernetes plugin", f.port)
		if len(f.imports) > 0 {
			msg += fmt.Sprintf("; if it is imported from %s, move it into the Corefile itself", strings.Join(f.imports, " or "))
		}
		return errors.New(msg)
	}
	zones, line := f.main.kubernetesZones(), f.main.kubernetes().line()
	i := slices.IndexFunc(zones, func(z string) bool { return !isReverse(z) })
	switch {
	case i < 0 || zones[i] == ".":
		return fmt.Errorf("line %d: kubernetes names no cluster domain", line)
	case hasVariable(zones[i]):
		return fmt.Errorf("line %d: the cluster domain comes from an environment variable; write it out", line)
	}
	f.domain = zones[i]
	return nil
}

// BlockImports returns the patterns of the files from which whole server blocks are imported.
func (f *File) BlockImports() (patterns []string) {
	for _, s := range f.statements {
		if s.name() == "import" {
			patterns = append(patterns, s.args()...)
		}
	}
	return patterns
}

// String returns the text that was parsed.
func (f *File) String() string { return f.src }

// Domain returns the cluster domain in lower case, with its trailing dot.
func (f *File) Domain() string { return f.domain }

// HasPodptr reports whether any server block enables podptr.
func (f *File) HasPodptr() bool {
	return slices.ContainsFunc(f.blocks, func(b *block) bool { return b.podptr() != nil })
}

func (b *block) podptr() *statement { return find(b.directives, "podptr") }

// HidesServices reports whether the kubernetes plugin serves only some Services.
func (f *File) HidesServices() bool {
	return !f.IsDirectOnly() && find(f.main.kubernetes().body, "namespaces", "labels", "namespace_labels") != nil
}

// MetricsPort returns the port of the prometheus plugin, or 0 if there is none
// or its port cannot be told from the file.
func (f *File) MetricsPort() int {
	for _, b := range f.blocks {
		s := find(b.directives, "prometheus")
		if s == nil {
			continue
		}
		if len(s.args()) == 0 {
			return defaultMetricsPort
		}
		if _, port, err := net.SplitHostPort(s.args()[0]); err == nil {
			if n, err := strconv.Atoi(port); err == nil {
				return n
			}
		}
	}
	return 0
}

// serving returns the blocks that can get a query for name: those with the longest zone that holds
// it, of which "view" or "bind" allow several. What only views could take goes on to shorter zones.
func (f *File) serving(name string) []*block {
	longest := 1 // of the zones that take every client
	for _, b := range f.blocks {
		if !b.isView() {
			longest = max(longest, len(b.zones.Matches(name)))
		}
	}
	return slices.DeleteFunc(slices.Clone(f.blocks), func(b *block) bool { return len(b.zones.Matches(name)) < longest })
}

// reverseName returns the name of addr's PTR record, or "" for an invalid address.
func reverseName(addr netip.Addr) string {
	name, _ := dns.ReverseAddr(addr.WithZone("").String())
	return name
}
