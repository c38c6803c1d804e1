{{- define "labels" }}{k8s-app: coredns, app.kubernetes.io/instance: {{ .Release.Name }}}{{ end }}
{{- define "corefile" }}
{{- range .Values.servers }}
{{ range .zones }}{{ .zone }}{{ end }}:{{ .port }} {
{{- range .plugins }}
    {{ .name }} {{ .parameters }}{{ with .configBlock }} { {{- nindent 8 . }}
    }{{ end }}
{{- end }}
}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  Corefile: | {{- include "corefile" . | indent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}, labels: {{ include "labels" . }}}
spec:
  strategy: {rollingUpdate: {{ toJson .Values.rollingUpdate }}}
  selector: {matchLabels: {{ include "labels" . }}}
  template:
    metadata:
      labels: {{ include "labels" . }}
      annotations: {checksum: {{ include "corefile" . | sha256sum | quote }}}
    spec:
      dnsPolicy: Default
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: coredns
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
          args: [-conf, /etc/coredns/Corefile]
          env: {{ toJson .Values.env }}
          resources: {{ toJson .Values.resources }}
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1}
          volumeMounts: [{name: config, mountPath: /etc/coredns}]
      volumes: [{name: config, configMap: {name: {{ .Release.Name }}}}]
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}, labels: {{ include "labels" . }}}
spec:
  clusterIP: {{ quote .Values.service.clusterIP }}
  selector: {{ include "labels" . }}
  ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}}
rules:
  - {apiGroups: ["", discovery.k8s.io], resources: [endpointslices, namespaces, pods, services], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .Release.Name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}}
subjects: [{kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: default}]
