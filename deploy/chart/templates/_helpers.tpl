{{/* "true" when rendering deploy/direct or deploy/standalone, whose names and selector existing clusters depend on. */}}
{{- define "podptr.static" -}}
{{- if eq .Values.creator "static" }}true{{ end -}}
{{- end -}}

{{/* The name of the namespaced objects. Unlike a release's, a Service's has no dot, and begins with a letter. */}}
{{- define "podptr.name" -}}
{{- $release := replace "." "-" .Release.Name -}}
{{- if regexMatch "^[0-9]" $release -}}
podptr-{{ $release }}
{{- else if contains "podptr" $release -}}
{{ $release }}
{{- else -}}
{{ $release }}-podptr
{{- end -}}
{{- end -}}

{{/* The name of the cluster-scoped objects. A namespace has no dot, so no two releases share it. */}}
{{- define "podptr.clusterName" -}}
podptr{{ if not (include "podptr.static" .) }}.{{ .Release.Namespace }}.{{ .Release.Name }}{{ end }}
{{- end -}}

{{/* What /etc/resolv.conf means in the Corefile: the node's resolvers, or for a direct-only podptr the server that any pod asks. */}}
{{- define "podptr.dnsPolicy" -}}
{{ if .Values.clusterDNS }}Default{{ else }}ClusterFirst{{ end }}
{{- end -}}

{{/*
Each kind has its own ConfigMap, since running pods reload theirs. A pod with dnsPolicy Default that loaded
the direct-only Corefile would ask the node's resolvers, which answer NXDOMAIN for every cluster name.
The kustomizations need no suffix: they add a hash of the Corefile.
*/}}
{{- define "podptr.configSuffix" -}}
{{- if not (or .Values.clusterDNS (include "podptr.static" .)) }}-direct{{ end -}}
{{- end -}}

{{- define "podptr.selector" -}}
app.kubernetes.io/name: podptr
{{- if not (include "podptr.static" .) }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}
{{- end -}}

{{/* Takes the root context and an object's own labels. The chart's win, since selectors and the commands go by them. */}}
{{- define "podptr.labels" -}}
{{- $root := first . -}}
{{- $labels := include "podptr.selector" $root | fromYaml -}}
{{- if not (include "podptr.static" $root) -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ := set $labels "app.kubernetes.io/version" (include "podptr.labelValue" $root.Chart.AppVersion) -}}
{{- $_ := set $labels "helm.sh/chart" (include "podptr.labelValue" (print $root.Chart.Name "-" $root.Chart.Version)) -}}
{{- end -}}
{{- merge $labels (last . | default dict) ($root.Values.global.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/* Flux appends +REVISION to a chart's version, and a tag may be longer than a label. */}}
{{- define "podptr.labelValue" -}}
{{ replace "+" "_" . | trunc 63 | trimAll "-_." }}
{{- end -}}

{{/* The metadata of a namespaced object. Takes a dict of root and, optionally, suffix, labels and annotations. */}}
{{- define "podptr.metadata" -}}
name: {{ include "podptr.name" .root }}{{ .suffix }}
{{- if not (include "podptr.static" .root) }}
namespace: {{ quote .root.Release.Namespace }}
{{- end }}
labels:
  {{- include "podptr.labels" (list .root .labels) | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The metadata of a cluster-scoped object. Takes a dict of root and, optionally, suffix and annotations. */}}
{{- define "podptr.clusterMetadata" -}}
name: {{ include "podptr.clusterName" .root }}{{ .suffix }}
labels:
  {{- include "podptr.labels" (list .root dict) | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* In the static manifests, the kustomization replaces the bare name. */}}
{{- define "podptr.image" -}}
{{- if include "podptr.static" . -}}
podptr
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end -}}
{{- end -}}

{{/* A parent chart may list its global pull secrets by name alone. */}}
{{- define "podptr.pullSecrets" -}}
{{- $secrets := list -}}
{{- range concat (.Values.imagePullSecrets | default list) (.Values.global.imagePullSecrets | default list) -}}
{{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
{{- end -}}
{{- with uniq $secrets }}{{ toYaml . }}{{ end -}}
{{- end -}}

{{- define "podptr.namespaceSelector" -}}
{{- $selector := .Values.admissionPolicy.namespaceSelector | default dict -}}
{{- if or $selector.matchLabels $selector.matchExpressions -}}
{{ toJson $selector }}
{{- else -}}
{"matchLabels":{"podptr.github.io/dnsconfig":"enabled"}}
{{- end -}}
{{- end -}}
