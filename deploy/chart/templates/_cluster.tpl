{{/*
What the chart reads from the cluster. "helm template" has no cluster to ask, and finds nothing.
*/}}

{{/* The address of the release's Service, if that exists. */}}
{{- define "podptr.currentAddress" -}}
{{- lookup "v1" "Service" .Release.Namespace (include "podptr.name" .) | dig "spec" "clusterIP" "" -}}
{{- end -}}

{{/* The address of the stand-in Service of docs/install.md, if that has taken the place of the release's Service. */}}
{{- define "podptr.standIn" -}}
{{- if not (include "podptr.currentAddress" .) -}}
{{- $address := lookup "v1" "Service" "kube-system" "podptr-stand-in" | dig "spec" "clusterIP" "" -}}
{{- $pinned := .Values.service.clusterIP -}}
{{- if ternary (eq (toString $pinned) $address) .Release.IsUpgrade (not (empty $pinned)) }}{{ $address }}{{ end -}}
{{- end -}}
{{- end -}}

{{/*
While the release switches kinds, the name of the ConfigMap that its pods of the other kind mount.
Those pods serve until the rollout ends, which it may never do. So they keep their ConfigMap and their rights until the next upgrade.
*/}}
{{- define "podptr.otherKindsConfig" -}}
{{- $name := "" -}}
{{- $selector := include "podptr.selector" . | fromYaml -}}
{{- range (lookup "v1" "Pod" .Release.Namespace "").items -}}
{{- $labels := pick (.metadata.labels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" -}}
{{- if and (deepEqual $labels $selector) (ne .spec.dnsPolicy (include "podptr.dnsPolicy" $)) -}}
{{- $name = print (include "podptr.name" $) (ternary "" "-direct" (empty $.Values.clusterDNS)) -}}
{{- end -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/*
Cluster DNS is podptr's only upstream, so without its pods podptr's clients would have no DNS.
GKE's Cloud DNS leaves such a Service behind.
*/}}
{{- define "podptr.checkClusterDNSHasPods" -}}
{{- $address := . -}}
{{- range $service := (lookup "v1" "Service" "kube-system" "").items -}}
{{- if and (eq (toString $service.spec.clusterIP) $address) $service.spec.selector -}}
{{- $hasPods := false -}}
{{- range (lookup "discovery.k8s.io/v1" "EndpointSlice" "kube-system" "").items -}}
{{- if and .endpoints (eq (dig "labels" "kubernetes.io/service-name" "" .metadata) $service.metadata.name) -}}
{{- $hasPods = true -}}
{{- end -}}
{{- end -}}
{{- if not $hasPods -}}
{{- fail (printf "clusterDNS is %s, but Service kube-system/%s has no pods, so podptr would have no upstream. If the cluster is meant to have no DNS pods, as under GKE's Cloud DNS, upgrade with --set clusterDNS= (empty). podptr is then direct-only, and asks the server that any pod asks." $address $service.metadata.name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* A direct-only podptr would send a forwarded query back to cluster DNS. An upgrade that forgets clusterDNS ends here. */}}
{{- define "podptr.checkNoZoneIsForwarded" -}}
{{- with $address := .Values.service.clusterIP | default (include "podptr.currentAddress" .) -}}
{{- $forward := printf `(?m)^[^#\n]*\bforward[ \t][^#\n]*[ \t/\[]%s(\]?:53)?(\s|$)` (regexQuoteMeta $address) -}}
{{- range $config := (lookup "v1" "ConfigMap" "kube-system" "").items -}}
{{- range $key, $text := $config.data -}}
{{- if regexMatch $forward $text -}}
{{- fail (printf "clusterDNS is empty, which makes podptr direct-only, but %s in ConfigMap kube-system/%s forwards a zone to podptr at %s. Those queries would loop. Set clusterDNS to the address of cluster DNS, or stop forwarding first." $key $config.metadata.name $address) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
