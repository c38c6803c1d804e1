package helm

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// render runs helm template with values, which are JSON, and further arguments.
func render(t *testing.T, values string, args ...string) (string, error) {
	return lab.Run(t.Context(), "helm", append([]string{"template", "dns", filepath.Join(lab.Root(), "deploy", "chart"), "--set-json=" + values}, args...)...)
}

func TestValuesThatAreRefused(t *testing.T) {
	for values, cause := range map[string]string{
		`{"clusterDNS": "10.96.0.10 {"}`:                                       "set it to the address of cluster DNS",
		`{"clusterDNS": "10.96.0.10", "service": {"clusterIP": "10.96.0.10"}}`: "would ask itself",
		`{"clusterDNS": "none", "replicas": 3}`:                                "'replicas' not allowed",
		`{"clusterDNS": "none", "image": {"repo": "a"}}`:                       "'repo' not allowed",
		`{"clusterDNS": "none", "replicaCount": "two"}`:                        "replicaCount",
		`{"clusterDNS": "none", "clusterDomain": "a {\n}"}`:                    "clusterDomain",
		`{"clusterDNS": "none", "zones": ["db"]}`:                              "want a CIDR",
		`{"clusterDNS": "none", "options": ["ttl 1\n}\nforward . 192.0.2.1"]}`: "want ttl SECONDS",
		`{"clusterDNS": "none", "options": ["ttl 1", "ttl 2"]}`:                "ttl twice",
		`{"admissionPolicy": {"initCommand": "etcd --version"}}`:               "initCommand",
		`{"admissionPolicy": {"initCommand": ["a\u0085kind: Secret"]}}`:        "initCommand", // a line break to YAML, which JSON does not escape
	} {
		if _, err := render(t, values); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want an error that says %q", values, err, cause)
		}
	}
}

// An option that the chart lets through must start, and the usual forms of those that start must get through.
func TestTheChartsGrammarIsThePlugins(t *testing.T) {
	for _, line := range []string{
		"wait 0", "wait 1500ms", "wait 4.5s", "wait 5s", "wait 5.1s", "wait 5001ms", "wait 2", "ttl 0", "ttl 3600", "ttl 3601", "ttl -1",
		"addresses all", "addresses some", "startup_timeout 1m30s", "startup_timeout -1s", "alias  svc\tdb/etcd hcp-*", "alias svc", "alias pod db",
		"namespaces db hcp-[0-9]?", "namespaces db/etcd", "namespaces DB", "exclude */etcd", "exclude [a-", "exclude a/b/c", "assume db", "assume",
		"forwarders dns", "forwarders dns-*", "guess db",
	} {
		plain, err := corefile.Parse(". {\nkubernetes cluster.local\npodptr {\n"+line+"\n}\n}\n", 53)
		rig.Check(t, err)
		values, err := json.Marshal(map[string][]string{"options": {line}})
		rig.Check(t, err)
		text, err := render(t, string(values), "--set=clusterDNS=10.96.0.10", "--show-only=templates/configmap.yaml")
		if fault := plain.CheckStanzas(); (fault == nil) != (err == nil) {
			t.Errorf("%q: the plugin says %v, and the chart %v", line, fault, err)
		} else if err == nil {
			var config corev1.ConfigMap
			rig.Check(t, yaml.Unmarshal([]byte(text), &config))
			rendered, err := corefile.Parse(config.Data["Corefile"], 53)
			if rig.Check(t, err); !slices.Contains(rendered.OptionLines(), strings.Join(strings.Fields(line), " ")) {
				t.Errorf("%q: got the options %q", line, rendered.OptionLines())
			}
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const text = "a: b\n---\n{{ .Release.Name }} # \"'"
	values, err := json.Marshal(map[string]map[string]string{"podAnnotations": {"note": text}, "podLabels": {"on": "yes", "app.kubernetes.io/name": "other"}})
	rig.Check(t, err)
	out, err := render(t, string(values), "--set=clusterDNS=none", "--show-only=templates/deployment.yaml")
	var d appsv1.Deployment
	rig.Check(t, err, yaml.UnmarshalStrict([]byte(out[max(0, strings.Index(out, "apiVersion: apps/v1")):]), &d)) // it comes last
	if pod := d.Spec.Template; pod.Annotations["note"] != text || pod.Labels["on"] != "yes" || pod.Labels["app.kubernetes.io/name"] != "podptr" {
		t.Errorf("got %+v", pod.ObjectMeta)
	}
}

// Rancher, RKE2 and parent charts pass values of their own under global.
func TestOthersGlobalValues(t *testing.T) {
	out, err := render(t, `{"imagePullSecrets": [{"name": "own"}], "global": {"cattle": {"clusterId": "c-1"}, "clusterCIDR": "10.42.0.0/16", "imagePullSecrets": ["plain", {"name": "full"}, "own"]}}`)
	rig.Check(t, err)
	if want := "imagePullSecrets: - name: own - name: plain - name: full nodeSelector:"; !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
		t.Errorf("want %q in:\n%s", want, out)
	}
}

func TestThePolicysAPIVersion(t *testing.T) {
	const group = "admissionregistration.k8s.io/"
	for served, want := range map[string]string{"": "v1", "v1beta1": "v1beta1", "v1 v1beta1": "v1"} {
		var args []string
		for version := range strings.FieldsSeq(served) {
			args = append(args, "--api-versions="+group+version+"/MutatingAdmissionPolicy")
		}
		out, err := render(t, `{"admissionPolicy": {"enabled": true}}`, args...)
		if rig.Check(t, err); strings.Count(out, "apiVersion: "+group+want+"\n") != 2 {
			t.Errorf("where %q is served, the policy and its binding are not %s", served, want)
		}
	}
}

func TestMonitoringFollowsTheRelease(t *testing.T) {
	out, err := render(t, `{"clusterDNS": "none", "prometheus": {"servicemonitor": {"enabled": true}, "prometheusrule": {"enabled": true}}, "grafana": {"dashboard": {"enabled": true}}}`, "--namespace=platform")
	rig.Check(t, err)
	for _, want := range []string{"kind: ServiceMonitor", "targetLabel: ready", "alert: PodptrStandaloneDown", "grafana_dashboard"} {
		if !strings.Contains(out, want) {
			t.Errorf("the manifests lack %q", want)
		}
	}
	if strings.Contains(out, `namespace="podptr"`) || strings.Contains(out, "namespace: podptr") {
		t.Error("they name the namespace podptr")
	}
	// Without an interval of its own, a query's rate assumes a scrape every 15 s, and is empty at the chart's 60 s.
	if rates, set := strings.Count(out, "$__rate_interval"), strings.Count(out, `"interval": "1m"`); rates == 0 || set != rates {
		t.Errorf("%d of the dashboard's %d rates set their interval", set, rates)
	}
}
