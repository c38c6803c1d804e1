{{- include "podptr.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podptr.metadata" (dict "root" . "suffix" (include "podptr.configSuffix" .)) | nindent 2 }}
data:
  Corefile: |
    {{- include "podptr.corefile" . | nindent 4 }}
