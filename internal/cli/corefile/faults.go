package corefile

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/coredns/caddy/caddyfile"

	"github.com/podptr/podptr/internal/stanza"
)

// directives are those of podptr's image: CoreDNS's plugin.cfg, and podptr. Importing CoreDNS's own
// list would link its whole server into the kubectl plugin, so a test compares the two.
var directives = strings.Fields(`root metadata geoip cancel proxyproto quic grpc_server https https3 timeouts
	multisocket reload nsid bufsize bind debug trace ready health pprof shed prometheus errors log dnstap local dns64
	siit any chaos loadbalance tsig rewrite autopath acl podptr cache header dnssec tls minimal template transfer
	dynupdate hosts route53 azure clouddns k8s_external kubernetes file auto secondary etcd loop forward grpc erratic
	whoami on sign view nomad`)

// replacements says what has taken the place of a directive that older releases of CoreDNS had.
var replacements = map[string]string{"proxy": "forward", "reverse": "template", "startup": "on", "shutdown": "on"}

// removedOptions are those that older releases of CoreDNS accepted, by directive.
var removedOptions = map[string][]string{
	"kubernetes": {"upstream", "resyncperiod", "transfer", "autopath", "federation"},
	"file":       {"transfer", "no_reload"},
	"auto":       {"transfer", "no_reload"},
	"secondary":  {"upstream"},
}

// UnknownDirectives returns an error for each directive that podptr's image lacks, and for each option
// that CoreDNS has dropped. extra are further directives that the image is known to have.
func (f *File) UnknownDirectives(extra []string) []error {
	var faults []error
	seen := map[*statement]bool{} // a snippet's statements recur
	for _, b := range f.blocks {
		for _, s := range b.directives {
			name := s.name()
			if seen[s] || hasVariable(name) || slices.Contains(extra, name) {
				continue
			}
			seen[s] = true
			if replacement, ok := replacements[name]; ok {
				faults = append(faults, fmt.Errorf("line %d: CoreDNS no longer has the directive %q; use %q", s.line(), name, replacement))
			} else if !slices.Contains(directives, name) {
				faults = append(faults, fmt.Errorf("line %d: podptr's image has no directive %q", s.line(), name))
			}
			for _, option := range s.body {
				if slices.Contains(removedOptions[name], option.name()) {
					faults = append(faults, fmt.Errorf("line %d: %s no longer has the option %q", option.line(), name, option.name()))
				}
			}
		}
	}
	return faults
}

// CheckStanzas returns the error with which podptr would refuse to start, as far as the text shows.
func (f *File) CheckStanzas() error {
	for _, b := range f.blocks {
		for _, s := range b.directives {
			if s.name() != "podptr" {
				continue
			}
			if s != b.podptr() {
				return fmt.Errorf("line %d: server block %q has podptr twice", s.line(), b.title())
			}
			if _, err := f.optionsOf(s); err != nil && !errors.Is(err, errOnlyInPod) {
				return err
			}
		}
	}
	return nil
}

// CheckDomain returns an error if a podptr stanza has a forward zone that is not the cluster domain.
// podptr ignores such a zone beside a kubernetes plugin, and otherwise names every member in it.
func (f *File) CheckDomain() error {
	for _, s := range f.stanzas() {
		if f.hasWrongDomain(s) {
			return fmt.Errorf("line %d: podptr's zone %s is not the cluster domain %s", s.line(), strings.TrimSuffix(cmp.Or(domainOf(s), defaultDomain), "."), strings.TrimSuffix(f.domain, "."))
		}
	}
	return nil
}

// domainOf returns the forward zone of a podptr stanza, or "".
func domainOf(s *statement) string {
	o, _ := parseStanza(strings.Join(s.texts(), " "), 1) // CheckStanzas reports an error
	return o.Domain
}

func (f *File) hasWrongDomain(s *statement) bool {
	domain := domainOf(s)
	if f.IsDirectOnly() { // podptr has only its own zone to go by
		return cmp.Or(domain, defaultDomain) != f.domain
	}
	return domain != "" && domain != f.domain && !slices.ContainsFunc(f.blocks, func(b *block) bool {
		return b.podptr() == s && slices.Contains(b.kubernetesZones(), domain) // which may be another cluster's
	})
}

// PodptrOptions returns podptr's options in the server block that gets a PTR query for addr. If that has
// none, or addr is the zero Addr, they are those in the block of the cluster domain.
func (f *File) PodptrOptions(addr netip.Addr) (stanza.Options, error) {
	for _, b := range append(f.serving(reverseName(addr)), f.main) {
		if s := b.podptr(); s != nil && (b == f.main || !b.isView()) {
			o, err := f.optionsOf(s)
			if k := b.kubernetes(); k != nil {
				o, _ = o.Beside(stanza.Kubernetes{
					Domains: slices.DeleteFunc(slices.Clone(b.kubernetesZones()), isReverse), TTL: o.TTL, NoEndpoints: find(k.body, "noendpoints") != nil,
				})
			}
			return o, err
		}
	}
	return stanza.Options{}, errors.New("the cluster domain's server block has no podptr")
}

func (f *File) optionsOf(s *statement) (stanza.Options, error) {
	return parseStanza(f.src[s.words[0].start:s.end], s.line())
}

var (
	errOnlyInPod = errors.New("podptr's stanza has a variable or an import, which only the pod can expand")
	importLine   = regexp.MustCompile(`(?m)^\s*import\s`)

	// caddyPrefix is how caddy begins an error.
	caddyPrefix = regexp.MustCompile(`^Corefile:(\d+) - (Error during parsing: )?`)
)

// parseStanza reads text, which begins on the given line, as the plugin does.
func parseStanza(text string, line int) (stanza.Options, error) {
	if hasVariable(text) || importLine.MatchString(text) {
		return stanza.Options{}, errOnlyInPod
	}
	tokens := caddyfile.NewDispenser("Corefile", strings.NewReader(strings.Repeat("\n", line-1)+text))
	options, err := stanza.Parse(&tokens, func(string, string) error { return nil }) // a kubeconfig is the pod's file
	if err != nil {
		err = errors.New(caddyPrefix.ReplaceAllString(err.Error(), "line $1: "))
	}
	return options, err
}

// HasACLAndRewrite reports whether a server block has both, so that their order matters.
func (f *File) HasACLAndRewrite() bool {
	return slices.ContainsFunc(f.blocks, func(b *block) bool {
		return find(b.directives, "acl") != nil && find(b.directives, "rewrite") != nil
	})
}
