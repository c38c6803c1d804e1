{{- include "podptr.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podptr.metadata" (dict "root" .) | nindent 2 }}
data:
  Corefile: |
    {{- include "podptr.corefile" . | nindent 4 }}
