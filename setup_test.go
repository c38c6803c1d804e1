package podptr

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coredns/caddy"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Every error has the file and line, the value, and what is allowed.
func TestSetupErrors(t *testing.T) {
	for stanza, want := range map[string]struct {
		line           int
		value, allowed string
	}{
		"podptr 10.0.0.0/33":                      {1, "10.0.0.0/33", "CIDR such as"},
		"podptr ::ffff:10.0.0.0/104":              {1, "::ffff:10.0.0.0/104", "CIDR such as"},
		"podptr 10.0.0.1":                         {1, "10.0.0.1", "CIDR with its length"},
		"podptr 10.244":                           {1, "10.244", "CIDR with its length"},
		"podptr fd00::":                           {1, "fd00::", "CIDR with its length"},
		"podptr 300.in-addr.arpa":                 {1, "300.in-addr.arpa", "reverse zone such as"},
		"podptr fd.ip6.arpa":                      {1, "fd.ip6.arpa", "reverse zone such as"},
		"podptr a..b":                             {1, "a..b", "cluster domain such as"},
		"podptr *.cluster.local":                  {1, "*.cluster.local", "cluster domain such as"},
		"podptr cluster.local example.org":        {1, "example.org", "one forward zone"},
		"podptr wait 2s":                          {1, "wait", "between braces"},
		"podptr {\n fallthrough\n}":               {2, "fallthrough", "wait, ttl, addresses, alias"},
		"podptr {\n ttl 5\n wait 6s\n}":           {3, "wait 6s", "0 to 5s"},
		"podptr {\n wait -1s\n}":                  {2, "wait -1s", "0 to 5s"},
		"podptr {\n wait 2\n}":                    {2, "wait 2", "such as 1500ms"},
		"podptr {\n wait\n}":                      {2, "missing argument", "wait DURATION"},
		"podptr {\n wait 1s 2s\n}":                {2, `surplus argument "2s"`, "wait DURATION"},
		"podptr {\n wait 1s\n wait 2s\n}":         {3, "given twice", "wait DURATION"},
		"podptr {\n wait 1s {\n ttl 1\n }\n}":     {2, `surplus argument "{"`, "wait DURATION"},
		"podptr {\n ttl 3601\n}":                  {2, "ttl 3601", "0 to 3600"},
		"podptr {\n ttl -1\n}":                    {2, "ttl -1", "0 to 3600"},
		"podptr {\n ttl 5s\n}":                    {2, "ttl 5s", "0 to 3600"},
		"podptr {\n addresses ready\n}":           {2, "addresses ready", "published|all|none"},
		"podptr {\n alias svc\n}":                 {2, "missing argument", "NAMESPACE[/SERVICE]"},
		"podptr {\n alias short db\n}":            {2, "alias short db", "svc|namespace|service"},
		"podptr {\n alias svc db-[0-9\n}":         {2, `"db-[0-9"`, "not a pattern"},
		"podptr {\n namespaces HCP-*\n}":          {2, `"HCP-*"`, "not a pattern"},
		"podptr {\n exclude */*/*\n}":             {2, `"*/*"`, "not a pattern"},
		"podptr {\n forwarders dns-*\n}":          {2, `"dns-*"`, "lower-case letters"},
		"podptr {\n namespaces db/etcd\n}":        {2, "db/etcd", "namespaces NAMESPACE..."},
		"podptr {\n namespaces a,b\n}":            {2, "a,b", "lower-case letters"},
		"podptr {\n assume\n}":                    {2, "missing argument", "assume NAMESPACE[/SERVICE]"},
		"podptr {\n assume */etcd[]\n}":           {2, `"etcd[]"`, "not a pattern"},
		"podptr {\n exclude db/\n}":               {2, "db/", "NAMESPACE[/SERVICE]"},
		"podptr {\n exclude a/b/c\n}":             {2, "a/b/c", "NAMESPACE[/SERVICE]"},
		"podptr {\n forwarders Kube-System\n}":    {2, "Kube-System", "lower-case letters"},
		"podptr {\n kubeconfig /no/such/file\n}":  {2, "no such file", "FILE [CONTEXT]"},
		"podptr {\n startup_timeout forever\n}":   {2, "startup_timeout forever", "such as 30s"},
		"podptr {\n ttl 1\n} cluster.local":       {3, "cluster.local", "between braces"},
		"podptr 10.0.0.0/8\npodptr cluster.local": {2, "podptr", "once per Server Block"},
	} {
		t.Run(stanza, func(t *testing.T) {
			err := setup(caddy.NewTestController("dns", stanza))
			for _, part := range []string{"plugin/podptr", fmt.Sprint("Testfile:", want.line, " "), want.value, want.allowed} {
				if err == nil || !strings.Contains(err.Error(), part) {
					t.Errorf("got %v, want it to contain %q", err, part)
				}
			}
		})
	}
}

// writeKubeconfig has a context for each server, named after its position. The first is current.
func writeKubeconfig(t *testing.T, servers ...string) string {
	config := clientcmdapi.NewConfig()
	config.CurrentContext = "0"
	for i, server := range servers {
		config.Clusters[fmt.Sprint(i)] = &clientcmdapi.Cluster{Server: server}
		config.Contexts[fmt.Sprint(i)] = &clientcmdapi.Context{Cluster: fmt.Sprint(i)}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestParseKubeconfig(t *testing.T) {
	path := writeKubeconfig(t, "http://127.0.0.1:1", "http://127.0.0.1:2")
	parseWith := func(context string) (options, error) {
		return parse(caddy.NewTestController("dns", fmt.Sprintf("podptr {\n kubeconfig %s %s\n}", path, context)))
	}
	for context, want := range map[string]string{"": "http://127.0.0.1:1", "1": "http://127.0.0.1:2"} {
		if o, err := parseWith(context); err != nil || o.api.Host != want {
			t.Errorf("context %q: got %v, %v; want %s", context, o.api, err, want)
		}
	}
	if _, err := parseWith("missing"); err == nil || !strings.Contains(err.Error(), "context") {
		t.Errorf("unknown context: got %v", err)
	}
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := parseWith(""); err == nil || !strings.Contains(err.Error(), "error loading config file") {
		t.Errorf("broken file: got %v", err)
	}
}
