#!/usr/bin/env bash
# Usage: generate.sh HELM DIRECTORY
# Writes the files of deploy/ that are made from the chart, under DIRECTORY. "make manifests" runs it.
set -euo pipefail
helm=$1 out=$2 deploy=$(dirname "$0")
notice='# Made from deploy/chart by "make manifests".'
example_dns=$(sed -n 's/^const ExampleClusterDNS = "\(.*\)"$/\1/p' "$deploy/standalone/standalone.go")

# render TEMPLATE [FLAG...] prints a template's objects, without Helm's own comments and blank space.
render() {
	"$helm" template podptr "$deploy/chart" --namespace podptr --set creator=static \
		--show-only "templates/$1.yaml" "${@:2}" | sed '1d; /^# Source: /d; s/ *$//' | sed '/^$/{$d; N; /\n---$/D;}'
}

corefile() {
	render configmap --set "clusterDNS=$1" | sed '1,/^  Corefile: |$/d; s/^    //'
}

mkdir -p "$out/direct" "$out/standalone" "$out/monitoring"
corefile "" >"$out/direct/Corefile"
corefile none >"$out/standalone/Corefile"
corefile "$example_dns" >"$out/standalone/Corefile.cluster-dns"
for template in networkpolicy priority rbac service deployment; do
	{ echo "$notice"; render "$template"; } >"$out/direct/$template.yaml"
	{ echo "$notice"; render "$template" --set clusterDNS=none; } >"$out/standalone/$template.yaml"
done
cp "$deploy/standalone/namespace.yaml" "$out/direct/namespace.yaml"

{
	cat <<-EOF
		$notice
		#
		# Gives the pods of one Service a dnsConfig that names the standalone podptr, for etcd pods that an
		# operator makes and has no such field for. Put etcd's namespace and headless Service in place of
		# db and etcd below. See "Name it in dnsConfig" in docs/install.md.
		#
		# It needs Kubernetes 1.36. On 1.34 and 1.35, write v1beta1 for both v1, and turn the feature on in the API server.
	EOF
	render dnsconfig-policy --set-json \
		'admissionPolicy={"enabled": true, "services": ["etcd"], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "db"}}}'
} >"$out/dnsconfig-policy.yaml"

{ echo "$notice"; cat "$deploy/chart/files/alerts.yaml"; } >"$out/alerts.yaml"
{ echo "$notice"; render prometheusrule --set prometheus.prometheusrule.enabled=true; } >"$out/monitoring/prometheusrule.yaml"
cp "$deploy/chart/files/dashboard.json" "$out/monitoring/dashboard.json"
