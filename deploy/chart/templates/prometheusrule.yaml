{{- if .Values.prometheus.prometheusrule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "podptr.metadata" (dict "root" . "labels" .Values.prometheus.prometheusrule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
