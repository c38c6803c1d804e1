apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podptr.metadata" (dict "root" .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "podptr.clusterMetadata" (dict "root" .) | nindent 2 }}
rules:
  # For podptr.
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list, watch]
  {{- if or .Values.clusterDNS (include "podptr.otherKindsConfig" .) }}
  # For the kubernetes plugin, which needs Services too.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "podptr.clusterMetadata" (dict "root" .) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "podptr.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "podptr.name" . }}
    {{- if not (include "podptr.static" .) }}
    namespace: {{ quote .Release.Namespace }}
    {{- end }}
