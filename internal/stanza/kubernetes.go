package stanza

import (
	"fmt"
	"slices"
)

// Kubernetes is what the kubernetes plugin of the same server block says.
type Kubernetes struct {
	Domains     []string // its forward zones, in lower case and with the final dot; the first is the cluster domain
	TTL         uint32
	NoEndpoints bool
}

// Beside returns the options that are in force beside k, and a warning for each that will not do what it seems to.
func (o Options) Beside(k Kubernetes) (inForce Options, warnings []string) {
	if len(k.Domains) > 0 && !slices.Contains(k.Domains, o.Domain) {
		if o.Domain != "" {
			warnings = append(warnings, fmt.Sprintf("Ignoring the zone %q, which the kubernetes plugin does not serve: members are named in %q", o.Domain, k.Domains[0]))
		}
		o.Domain = k.Domains[0]
	}
	if !o.ttlGiven {
		o.TTL = min(o.TTL, k.TTL)
	}
	if o.hidesAll = k.NoEndpoints && o.Namespaces.Empty(); o.hidesAll {
		warnings = append(warnings, "Nothing to serve: the kubernetes plugin's noendpoints hides all members. To reveal some, list their namespaces in podptr's namespaces option")
	}
	return o, warnings
}
