package podptr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coredns/coredns/plugin"
)

// chainWarnings names what in a block's chain of plugins defeats podptr.
func chainWarnings(chain []plugin.Handler) []string {
	var warnings, ahead []string
	position := slices.IndexFunc(chain, func(h plugin.Handler) bool { return h.Name() == pluginName })
	for i, h := range chain {
		switch name := h.Name(); {
		case name == "dnssec":
			warnings = append(warnings, "This server block has dnssec, which does not sign podptr's answers: validating resolvers will reject them")
		case i < position && (name == "cache" || name == "kubernetes"):
			ahead = append(ahead, name)
		}
	}
	if len(ahead) > 0 {
		warnings = append(warnings, fmt.Sprintf("Compiled in behind %s, which can hide a new member: move podptr directly before cache in plugin.cfg and rebuild",
			strings.Join(ahead, " and ")))
	}
	return warnings
}
