{{- if .Values.prometheus.servicemonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "podptr.metadata" (dict "root" . "labels" .Values.prometheus.servicemonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "podptr.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- with .Values.prometheus.servicemonitor.interval }}
      interval: {{ . }}
      {{- end }}
      # Prometheus also scrapes pods that are not ready. This label tells PodptrStandaloneDown that they serve nobody.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_ready], regex: "(false)", targetLabel: ready}
{{- end }}
