package etcdpod

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Setting returns the value of a flag: from the configuration file if there is one, and otherwise
// from the command line or the flag's environment variable. What is unknown in it has a dollar sign.
func (e *Etcd) Setting(flag string) string {
	if value, ok := e.flags[flag]; ok || e.FromFile {
		return value
	}
	return e.env["ETCD_"+strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))]
}

// enabled reports whether a boolean flag is on.
func (e *Etcd) enabled(flag string) bool {
	on, _ := strconv.ParseBool(e.Setting(flag)) // unset is off
	return on
}

// List returns the items of a setting that is a list, or nil if any is unknown.
func (e *Etcd) List(flag string) []string {
	value := e.Setting(flag)
	if value == "" || !known(value) {
		return nil
	}
	return strings.Split(value, ",")
}

// URLs returns those URLs of a setting that can be told.
func (e *Etcd) URLs(flag string) []*url.URL {
	var urls []*url.URL
	for raw := range strings.SplitSeq(e.Setting(flag), ",") {
		if u := parseURL(raw); u != nil {
			urls = append(urls, u)
		}
	}
	return urls
}

func parseURL(raw string) *url.URL {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || !known(raw) || u.Hostname() == "" {
		return nil
	}
	return u
}

// InitialCluster returns those URLs of --initial-cluster that can be told, by member's name.
func (e *Etcd) InitialCluster() map[string][]*url.URL {
	cluster := map[string][]*url.URL{}
	for entry := range strings.SplitSeq(e.Setting("initial-cluster"), ",") {
		name, raw, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if u := parseURL(raw); u != nil {
			cluster[name] = append(cluster[name], u)
		}
	}
	return cluster
}

// HidesFailures reports whether etcd is told to keep its warnings out of the container's log.
func (e *Etcd) HidesFailures() bool {
	outputs := e.List("log-outputs")
	toContainer := func(output string) bool { return output == "default" || strings.Contains(output, "std") } // as in stderr or /dev/stdout
	return outputs != nil && !slices.ContainsFunc(outputs, toContainer) || slices.Contains([]string{"error", "panic", "fatal"}, e.Setting("log-level"))
}

// Security is what a member's peer port asks of those that dial it.
type Security int

// The kinds of peer port. Only with MutualTLS does etcd check a peer's address.
const (
	UnknownSecurity Security = iota
	PlainHTTP
	AutoTLS   // a certificate that etcd made itself, and that nobody verifies
	ServerTLS // the dialler verifies the certificate, and presents none
	MutualTLS
)

// Security returns what the settings make of the peer port.
func (e *Etcd) Security() Security {
	urls := slices.Concat(e.URLs("listen-peer-urls"), e.URLs("initial-advertise-peer-urls"))
	hasCert := e.Setting("peer-cert-file") != ""
	switch {
	case len(urls) > 0 && !slices.ContainsFunc(urls, func(u *url.URL) bool { return u.Scheme != "http" }):
		return PlainHTTP
	case hasCert && (e.enabled("peer-client-cert-auth") || e.Setting("peer-trusted-ca-file") != "" || e.Setting("peer-ca-file") != ""):
		return MutualTLS
	case !hasCert && e.enabled("peer-auto-tls"):
		return AutoTLS
	case hasCert && e.Transparent() && known(e.Setting("peer-client-cert-auth")):
		return ServerTLS
	}
	return UnknownSecurity
}

// Transparent reports whether the spec shows etcd's peer settings, so that one which is missing
// there is most likely unset. It does not where a script in the image or a Secret supplies them.
func (e *Etcd) Transparent() bool {
	return e.HasPeerSettings() && (e.FromFile || !e.hidden) && known(e.Setting(SkipFlag)+e.Setting(ExperimentalSkipFlag))
}

// The two names of the flag that turns off the check of a peer's address.
const (
	SkipFlag             = "peer-skip-client-san-verification"
	ExperimentalSkipFlag = "experimental-" + SkipFlag
)

// SkipFlags returns the names of that setting which a release heeds, the one to prefer first. For nil,
// an unknown release, it returns all.
func (e *Etcd) SkipFlags(release *version.Version) (flags []string) {
	from := func(v string) bool { return release.AtLeast(version.MustParseGeneric(v)) }
	if release == nil || from("3.6") {
		flags = append(flags, SkipFlag)
	}
	// The configuration file has no key for the earlier name.
	if !e.FromFile && (release == nil || !from("3.7") && (from("3.3.16") || from("3.2.28") && !from("3.3"))) {
		flags = append(flags, ExperimentalSkipFlag)
	}
	return flags
}

// SkipsAddressCheck reports whether etcd, in that release, is told not to compare a peer's address
// with its certificate. The release may be nil.
func (e *Etcd) SkipsAddressCheck(release *version.Version) bool {
	return slices.ContainsFunc(e.SkipFlags(release), e.enabled)
}

// Spell writes a setting in the form that this etcd heeds: as a flag, or as YAML for its configuration file.
func (e *Etcd) Spell(flag, value string) string {
	switch key, inSection := strings.CutPrefix(flag, "peer-"); {
	case !e.FromFile:
		return strings.TrimSuffix("--"+flag+"="+value, "=true")
	case inSection:
		return "peer-transport-security:\n  " + key + ": " + value
	}
	return flag + ": " + value
}
