{{- include "podptr.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podptr.metadata" (dict "root" . "suffix" (include "podptr.configSuffix" .)) | nindent 2 }}
data:
  Corefile: |
    {{- include "podptr.corefile" . | nindent 4 }}
{{- with include "podptr.otherKindsConfig" . }}
{{- with lookup "v1" "ConfigMap" $.Release.Namespace . }}
---
# For the pods of the other kind, until they have been replaced.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podptr.metadata" (dict "root" $ "suffix" (trimPrefix (include "podptr.name" $) .metadata.name)) | nindent 2 }}
data:
  {{- toYaml .data | nindent 2 }}
{{- end }}
{{- end }}
