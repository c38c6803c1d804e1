package etcdpod

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

func envName(flag string) string {
	return "ETCD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Setting returns the value of a flag: from the configuration file if there is one, and otherwise
// from the command line or the flag's environment variable. Variables in it whose values are
// unknown stay as they are.
func (e *Etcd) Setting(flag string) string {
	if e.config != nil {
		return e.config[flag]
	}
	pattern := regexp.MustCompile(`(?:^|[\s"'])(?:--?` + flag + `(?:=|[\s\\]+)|` + envName(flag) + `=)((?:"[^"]*"|'[^']*'|[^\s;\\])+)`)
	matches := pattern.FindAllStringSubmatch(e.command, -1)
	if matches == nil {
		return e.env[envName(flag)]
	}
	return e.expand(strings.NewReplacer(`"`, "", `'`, "").Replace(matches[len(matches)-1][1]))
}

// enabled reports whether a boolean flag is on.
func (e *Etcd) enabled(flag string) bool {
	on, _ := strconv.ParseBool(e.Setting(flag)) // unset is off
	return on || e.config == nil && regexp.MustCompile(`(?:^|[\s"'])--?`+flag+`(?:$|[\s"';])`).MatchString(e.command)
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
func (e *Etcd) Transparent() bool { return e.hasPeerSettings() && (e.config != nil || !e.hiddenEnv) }

// The two names of the flag that turns off the check of a peer's address.
const (
	SkipFlag             = "peer-skip-client-san-verification"
	ExperimentalSkipFlag = "experimental-" + SkipFlag
)

// SkipFlags returns the names of that flag which a release knows, the one to prefer first. For nil,
// an unknown release, it returns both.
func SkipFlags(release *version.Version) []string {
	before := func(v string) bool { return release.LessThan(version.MustParseGeneric(v)) }
	switch {
	case release == nil || !before("3.6") && before("3.7"):
		return []string{SkipFlag, ExperimentalSkipFlag}
	case !before("3.7"):
		return []string{SkipFlag}
	case before("3.2.28") || !before("3.3") && before("3.3.16"):
		return nil
	}
	return []string{ExperimentalSkipFlag}
}

// SkipsAddressCheck reports whether etcd, in that release, is told not to compare a peer's address
// with its certificate. The release may be nil.
func (e *Etcd) SkipsAddressCheck(release *version.Version) bool {
	// Before 3.6 the configuration file has no key for it.
	if e.config != nil && !slices.Contains(SkipFlags(release), SkipFlag) {
		return false
	}
	return slices.ContainsFunc(SkipFlags(release), e.enabled)
}
