{{- define "stub" }}
    corp.example:{{ .Port }} {
        forward . {{ .StubServer }}
    }
{{- end }}
{{- define "settings" }}
        rewrite name api.example.org kubernetes.default.svc.cluster.local
        hosts {
            192.0.2.7 vm.example.org
            fallthrough
        }
{{- end }}
{{- define "service" }}
  ports:
    - {name: dns, port: 53, protocol: UDP, targetPort: {{ .Port }}}
    - {name: dns-tcp, port: 53, targetPort: {{ .Port }}}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-dns}
rules:
  - {apiGroups: ["", discovery.k8s.io], resources: [endpointslices, namespaces, pods, services], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-dns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-dns}
subjects: [{kind: ServiceAccount, namespace: {{ .Namespace }}, name: default}]
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: {{ .Namespace }}, name: {{ .Name }}, {{ .Marks }}}
data:
  Corefile: |
    .:{{ .Port }} {
        errors
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa {
            pods insecure
            fallthrough in-addr.arpa ip6.arpa
        }
        prometheus :9153
        forward . /etc/resolv.conf
        cache 30
        reload 2s 1s
{{- if .Imports }}
        import custom/*.override
    }
    import custom/*.server
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: {{ .Namespace }}, name: coredns-custom}
data:
  corp.server: |{{ template "stub" . }}
  own.override: |{{ template "settings" . }}
{{- else }}
{{- template "settings" . }}
    }
{{- template "stub" . }}
{{- end }}
---
apiVersion: apps/v1
kind: {{ .Kind }}
metadata: {namespace: {{ .Namespace }}, name: {{ .Name }}, {{ .Marks }}}
spec:
  {{ if eq .Kind "Deployment" }}replicas: 2{{ end }}
  selector: {matchLabels: {k8s-app: kube-dns, instance: dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns, instance: dns}}
    spec:
      dnsPolicy: Default
      containers:
        - name: coredns
          image: {{ .Image }}
          args: [-conf, /etc/coredns/Corefile]
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1}
          volumeMounts:
            - {name: config, mountPath: /etc/coredns}
            {{ if .Imports }}- {name: custom, mountPath: /etc/coredns/custom}{{ end }}
      volumes:
        - {name: config, configMap: {name: {{ .Name }}}}
        {{ if .Imports }}- {name: custom, configMap: {name: coredns-custom, optional: true}}{{ end }}
---
apiVersion: v1
kind: Service
metadata: {namespace: {{ .Namespace }}, name: {{ .Service }}, {{ .Marks }}}
spec:
  clusterIP: 10.96.0.10
  selector: {k8s-app: kube-dns, instance: dns}
{{- template "service" . }}
{{- if .SecondService }}
---
apiVersion: v1
kind: Service
metadata: {namespace: {{ .Namespace }}, name: kube-dns-upstream, {{ .Marks }}}
spec:
  selector: {k8s-app: kube-dns}
{{- template "service" . }}
{{- end }}
