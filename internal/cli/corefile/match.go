package corefile

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/arpa"
)

// A Match says which server block and plugin take a query.
type Match struct {
	// Block is the block's keys, and Zone the one of its zones that holds the name. Both are empty
	// if no block does.
	Block, Zone string
	// Main is set if the block is the one that serves the cluster domain.
	Main bool
	// Plugin is the one whose answer comes first: template, hosts, podptr,
	// kubernetes or forward. It is empty for any other, or none.
	Plugin string
	// Upstreams are where forward sends the query.
	Upstreams []string
	// Filters are the block's plugins that may change or refuse the query on its way: rewrite and acl.
	Filters []string
	// Origin is the imported file that has the plugin, or else the block, or "".
	Origin string
}

// precedence is the order in which plugins have their say. podptr stands before template and hosts in the
// chain, but yields to their entries. A test in cmd/coredns holds this against the real plugins.
var precedence = []string{"template", "hosts", "podptr", "kubernetes", "forward"}

// KnowsPods reports whether the query reaches a plugin that can answer for a pod.
func (m Match) KnowsPods() bool { return m.Plugin == "podptr" || m.Plugin == "kubernetes" }

// ReverseMatch returns the route of a PTR query for a pod's address.
func (e *Expanded) ReverseMatch(addr netip.Addr) Match { return e.match(reverseName(addr), "PTR") }

// ForwardMatch returns the route of an A query for a name in the cluster domain, where podptr passes it on.
func (e *Expanded) ForwardMatch(name string) Match { return e.match(dns.CanonicalName(name), "A") }

func (e *Expanded) match(name, qtype string) Match {
	blocks := e.serving(name)
	if len(blocks) == 0 {
		return Match{}
	}
	// Which view a pod gets cannot be told, so prefer the cluster's block, and then one for everybody.
	b := e.main
	if !slices.Contains(blocks, b) {
		b = blocks[max(0, slices.IndexFunc(blocks, func(b *block) bool { return !b.isView() }))]
	}
	r := Match{Block: b.title(), Zone: b.zones.Matches(name), Main: b == e.main, Origin: e.origin(b.statement)}
	for _, filter := range []string{"rewrite", "acl"} {
		if find(b.directives, filter) != nil {
			r.Filters = append(r.Filters, filter)
		}
	}
	for _, directive := range precedence {
		for _, s := range b.directives {
			if s.name() == directive && e.takes(b, s, name, qtype) {
				r.Plugin, r.Origin = directive, e.origin(s)
				if directive == "forward" {
					r.Upstreams = s.args()[1:]
				}
				return r
			}
		}
	}
	return r
}

// A Forwarding is a zone whose queries a forward directive sends elsewhere.
type Forwarding struct {
	Zone      string
	Upstreams []string
	Origin    string // as in a Match
}

// Forwardings returns those of all server blocks.
func (e *Expanded) Forwardings() (all []Forwarding) {
	for _, b := range e.blocks {
		for _, s := range b.directives {
			if s.name() != "forward" || len(s.args()) < 2 {
				continue
			}
			for _, from := range plugin.OriginsFromArgsOrServerBlock(s.args()[:1], nil) {
				for _, zone := range b.zones { // the narrower of the two counts
					if dns.IsSubDomain(zone, from) {
						zone = from
					}
					if dns.IsSubDomain(from, zone) {
						all = append(all, Forwarding{zone, s.args()[1:], e.origin(s)})
					}
				}
			}
		}
	}
	return all
}

// takes reports whether the directive s of block b answers a query about a pod, rightly or not, or sends it elsewhere.
func (f *File) takes(b *block, s *statement, name, qtype string) bool {
	args := s.args()
	inZones := func(zones []string) bool {
		return plugin.Zones(plugin.OriginsFromArgsOrServerBlock(zones, b.zones)).Matches(name) != ""
	}
	// option reports whether s has an option whose zones, by default all, hold the name.
	option := func(option string) bool {
		o := find(s.body, option)
		return o != nil && inZones(o.args())
	}
	switch s.name() {
	case "podptr":
		addr, isAddr := arpa.ParseAddr(name)
		options, err := f.optionsOf(s) // a stanza that does not parse is not the one that runs
		return qtype == "PTR" && isAddr && (err != nil || options.Ranges.Serves(addr))
	case "template": // CLASS TYPE [ZONE...]
		return len(args) >= 2 && (args[1] == qtype || args[1] == "ANY") && inZones(args[2:]) &&
			(!option("fallthrough") || templateMatches(s, name))
	case "hosts": // [FILE [ZONE...]]; it passes on every PTR query that it has no answer to
		return inZones(args[min(1, len(args)):]) && (hostsLists(s, name) || qtype != "PTR" && !option("fallthrough"))
	case "forward": // FROM TO...
		return len(args) >= 2 && inZones(args[:1]) && !option("except")
	}
	return inZones(args)
}

// hostsLists reports whether an entry in the block of a hosts plugin answers for name.
func hostsLists(hosts *statement, name string) bool {
	return slices.ContainsFunc(hosts.body, func(entry *statement) bool {
		addr, err := netip.ParseAddr(entry.name())
		return err == nil && (reverseName(addr) == name || slices.Contains(entry.args(), strings.TrimSuffix(name, ".")))
	})
}

func templateMatches(template *statement, name string) bool {
	var patterns []string
	for _, option := range template.body {
		if option.name() == "match" {
			patterns = append(patterns, option.args()...)
		}
	}
	matched, _ := regexp.MatchString(strings.Join(patterns, "|"), name) // CoreDNS does not start on a bad pattern
	return matched
}

// KubernetesWithReverseZones returns the kubernetes directive of the cluster domain, with its
// options, as it must be to answer PTR queries. The boolean is false if it does so for addr already.
func (f *File) KubernetesWithReverseZones(addr netip.Addr) (directive string, differs bool) {
	k := f.main.kubernetes()
	if k == nil {
		return "", false
	}
	words := k.texts()
	if len(words) == 1 {
		words = append(words, strings.TrimSuffix(f.domain, "."))
	}
	roots := []string{"in-addr.arpa", "ip6.arpa"}
	for _, root := range roots {
		if !slices.Contains(words, root) {
			words = append(words, root)
		}
	}
	lines := []string{strings.Join(words, " ") + " {"}
	for _, option := range k.body {
		lines = append(lines, "    "+f.src[option.words[0].start:option.end])
	}
	if find(k.body, "fallthrough") == nil {
		lines = append(lines, "    fallthrough "+strings.Join(roots, " "))
	}
	return strings.Join(append(lines, "}"), "\n"), f.main.kubernetesZones().Matches(reverseName(addr)) == ""
}
