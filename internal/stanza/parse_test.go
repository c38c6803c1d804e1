package stanza

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/internal/membership"

	"github.com/coredns/caddy/caddyfile"
)

func prefixes(cidrs ...string) (r Ranges) {
	for _, cidr := range cidrs {
		r = append(r, netip.MustParsePrefix(cidr))
	}
	return r
}

func TestParse(t *testing.T) {
	zones := func(domain string, cidrs ...string) func(*Options) {
		return func(o *Options) { o.Domain, o.Ranges = domain, prefixes(cidrs...) }
	}
	for stanza, change := range map[string]func(*Options){
		"podptr":         func(*Options) {},
		"podptr {\n}":    func(*Options) {},
		"podptr # { x }": func(*Options) {},

		"podptr cluster.local in-addr.arpa ip6.arpa":   zones("cluster.local.", "0.0.0.0/0", "::/0"),
		"podptr IP6.ARPA. In-Addr.Arpa Cluster.Local.": zones("cluster.local.", "::/0", "0.0.0.0/0"),
		"podptr example.org example.org.":              zones("example.org."),
		"podptr .":                                     zones("", "0.0.0.0/0", "::/0"),
		"podptr 244.10.in-addr.arpa 0.D.f.ip6.arpa":    zones("", "10.244.0.0/16", "fd00::/12"),
		"podptr 10.244.128.0/17 10.9.9.9/14 FD00::/50": zones("", "10.244.128.0/17", "10.8.0.0/14", "fd00::/50"),
		"podptr ::/0":       zones("", "::/0"),
		"podptr { wait 0 }": func(o *Options) { o.Wait = 0 },
		"podptr {\r\n\twait 5s\r\n\tttl 3600\r\n}\r\n":  func(o *Options) { o.Wait, o.TTL, o.ttlGiven = 5*time.Second, 3600, true },
		"podptr {\n addresses none # why\n}":            func(o *Options) { o.Addresses = AddressesNone },
		"podptr {\n startup_timeout 2m\n}":              func(o *Options) { o.StartupTimeout = 2 * time.Minute },
		"podptr {\n forwarders a b\n forwarders c\n}":   func(o *Options) { o.Forwarders = []string{"a", "b", "c"} },
		"podptr {\n namespaces a\n namespaces \"b\"\n}": func(o *Options) { o.Namespaces = scopeOf(t, "a", "b") },
		"podptr {\n exclude a b/etcd\n}":                func(o *Options) { o.Exclude = scopeOf(t, "a", "b/etcd") },
		"podptr {\n assume a\n assume b/etcd\n}":        func(o *Options) { o.Assume = scopeOf(t, "a", "b/etcd") },
		"podptr {\n alias service a/etcd\n}":            func(o *Options) { o.Aliases[membership.AliasService] = scopeOf(t, "a/etcd") },
		"podptr {\n namespaces hcp-*\n}":                func(o *Options) { o.Namespaces = scopeOf(t, "hcp-*") },
	} {
		t.Run(stanza, func(t *testing.T) {
			want := Options{
				Wait: 4500 * time.Millisecond, TTL: 5, Addresses: "published", StartupTimeout: 30 * time.Second,
				Forwarders: []string{"kube-system", "openshift-dns"},
				Aliases:    map[membership.AliasForm]Scope{},
			}
			change(&want)
			if got, err := Parse(new(caddyfile.NewDispenser("Corefile", strings.NewReader(stanza))), nil); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("\n got %+v, %v\nwant %+v", got, err, want)
			}
		})
	}
}

func TestLimit(t *testing.T) {
	const ms = time.Millisecond
	for wait, want := range map[time.Duration][2]time.Duration{ // directly, and through a forwarder
		MaxWait: {DirectLimit, 1800 * ms}, DefaultWait: {9000 * ms, 1800 * ms}, 4000 * ms: {8000 * ms, 1800 * ms},
		3000 * ms: {3000 * ms, 1800 * ms}, 1000 * ms: {1000 * ms, 1000 * ms}, 0: {},
	} {
		o := Options{Wait: wait}
		if got := [2]time.Duration{o.Limit(false), o.Limit(true)}; got != want {
			t.Errorf("wait %v: got %v, want %v", wait, got, want)
		}
	}
}

func TestBesideTheKubernetesPlugin(t *testing.T) {
	usual := Kubernetes{Domains: []string{"cluster.local.", "example.org."}, TTL: 30}
	hiding := Kubernetes{Domains: usual.Domains, NoEndpoints: true}
	for _, tc := range []struct {
		stanza        string
		beside        Kubernetes
		want, warning string // want is the domain, the TTL and whether db/etcd has members
	}{
		{"podptr", usual, "cluster.local. 5 true", ""},
		{"podptr example.org", usual, "example.org. 5 true", ""},
		{"podptr db", usual, "cluster.local. 5 true", `Ignoring the zone "db."`},
		{"podptr", hiding, "cluster.local. 0 false", "Nothing to serve"},
		{"podptr {\n namespaces d*\n ttl 7\n}", hiding, "cluster.local. 7 true", ""},
	} {
		parsed, err := Parse(new(caddyfile.NewDispenser("Corefile", strings.NewReader(tc.stanza))), nil)
		o, warnings := parsed.Beside(tc.beside)
		got, warning := fmt.Sprintf("%s %d %t", o.Domain, o.TTL, o.Admits("db", "etcd")), strings.Join(warnings, "\n")
		if err != nil || got != tc.want || !strings.Contains(warning, tc.warning) || (warning == "") != (tc.warning == "") {
			t.Errorf("%q: got %s, %q, %v", tc.stanza, got, warning, err)
		}
	}
}
