{{- if .Values.grafana.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podptr.metadata" (dict "root" . "suffix" "-dashboard" "labels" .Values.grafana.dashboard.labels) | nindent 2 }}
data:
  podptr.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
