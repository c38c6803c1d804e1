package corefile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/arpa"
)

// This file has what the commands ask about a standalone's Corefile, and about that of the cluster DNS beside it.

// defaultDomain is podptr's own, in a server block without the kubernetes plugin.
const defaultDomain = "cluster.local."

// findDirectOnlyBlock takes a block that has podptr, and forwards all else, for the main one. It is for a file without the kubernetes plugin.
func (f *File) findDirectOnlyBlock() bool {
	for _, b := range f.blocks {
		if len(f.imports) == 0 && slices.Contains(b.zones, ".") && b.podptr() != nil && find(b.directives, "forward") != nil {
			f.main, f.domain = b, cmp.Or(domainOf(b.podptr()), defaultDomain)
			return true
		}
	}
	return false
}

// IsDirectOnly reports whether f has no kubernetes plugin, and so passes every query that is not about a member to its upstream.
func (f *File) IsDirectOnly() bool { return f.main.kubernetes() == nil }

// InDomain returns a direct-only f as the Corefile of a cluster with this domain, so that a wrong zone in podptr's stanza shows
// as a fault. Any other Corefile has the domain in its kubernetes plugin, and is returned as it is.
func (f *File) InDomain(domain string) *File {
	if !f.IsDirectOnly() {
		return f
	}
	other := *f
	other.domain = dns.CanonicalName(domain)
	return &other
}

// Reloads reports whether CoreDNS takes up a change of the file without a restart.
func (f *File) Reloads() bool {
	return slices.ContainsFunc(f.blocks, func(b *block) bool { return find(b.directives, "reload") != nil })
}

// PassesOnTo returns the servers that get queries for the cluster domain. There are none if the file answers those itself.
func (f *File) PassesOnTo() []string {
	for _, b := range f.serving("svc." + f.domain) {
		if forward := find(b.directives, "forward"); forward != nil && b.kubernetes() == nil && !b.isView() && len(forward.args()) > 1 {
			return forward.args()[1:]
		}
	}
	return nil
}

// Stanza returns the text of the first podptr stanza, with the comments above it. The file must have one.
func (f *File) Stanza() string {
	s := f.stanzas()[0]
	start := f.commentsAbove(s.words[0].start)
	return strings.ReplaceAll(strings.ReplaceAll(f.src[start:f.lineEnd(s.end)], "\r\n", "\n"), "\n"+f.indent(s.words[0].start), "\n")
}

// WithStanza returns a copy of f, which must have a podptr stanza, with text in place of the first.
func (f *File) WithStanza(text string) (*File, error) {
	s, e := f.stanzas()[0], editor{File: f}
	e.replace(f.commentsAbove(s.words[0].start), f.lineEnd(s.end), strings.ReplaceAll(text, "\n", "\n"+f.indent(s.words[0].start)))
	return e.result()
}

// WithoutOptions returns the text of f with a bare podptr stanza, and one space between all words.
// Two files for which it is the same differ only in podptr's options and in blank space.
func (f *File) WithoutOptions() string {
	if f.HasPodptr() {
		if bare, err := f.WithStanza("podptr"); err == nil {
			f = bare
		}
	}
	return strings.Join(strings.Fields(f.src), " ")
}

// ReverseSpecials describes each directive that may give addresses in a range other answers than a plain CoreDNS would.
func (e *Expanded) ReverseSpecials(pods netip.Prefix) (specials []string) {
	overlap := func(zones []string, b *block) bool {
		return slices.ContainsFunc(plugin.OriginsFromArgsOrServerBlock(zones, b.zones), func(zone string) bool {
			prefix, reverse := arpa.ParseZone(zone)
			return reverse && prefix.Overlaps(pods) || zone == "." || zone == "arpa."
		})
	}
	inRange := func(entry *statement) bool {
		addr, err := netip.ParseAddr(entry.name())
		return err == nil && pods.Contains(addr)
	}
	for _, b := range e.serving(reverseName(pods.Addr())) {
		for _, s := range b.directives {
			name, args := s.name(), s.args()
			switch {
			case name == "kubernetes":
				if option := find(s.body, "endpoint_pod_names", "namespaces", "labels", "namespace_labels", "noendpoints"); option != nil {
					specials = append(specials, "the kubernetes plugin's "+option.name())
				}
			case name == "forward" && len(args) > 1 && overlap(args[:1], b) && !slices.Equal(args[1:], []string{"/etc/resolv.conf"}):
				specials = append(specials, fmt.Sprintf("the forward to %s", strings.Join(args[1:], " ")))
			case name == "hosts" && (len(args) > 0 || slices.ContainsFunc(s.body, inRange)),
				name == "template" && len(args) > 1 && (args[1] == "PTR" || args[1] == "ANY") && overlap(args[2:], b),
				name == "file" && len(args) > 0 && overlap(args[1:], b),
				name == "rewrite" && strings.Contains(e.src[s.words[0].start:s.end], "arpa"),
				name == "acl" || name == "auto" || name == "secondary":
				specials = append(specials, "the "+name+" plugin")
			}
		}
	}
	return sortedSet(specials)
}

// ListsForwarder reports whether podptr takes the pods of a namespace for forwarders. Options that cannot be read are not blamed.
func (f *File) ListsForwarder(namespace string) bool {
	options, err := f.PodptrOptions(netip.Addr{})
	return err != nil || slices.Contains(options.Forwarders, namespace)
}

// WithForwarder returns the option that adds a namespace to podptr's forwarders, and keeps the default ones.
func (f *File) WithForwarder(namespace string) Option {
	options, _ := f.PodptrOptions(netip.Addr{}) // without them, there are no others to keep
	return NewOption(slices.Concat([]string{"forwarders"}, options.Forwarders, []string{namespace})...)
}
