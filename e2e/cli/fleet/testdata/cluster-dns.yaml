# A managed cluster DNS, as on AKS, to which the user has added a stub domain, a hosts entry and a rewrite.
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
subjects: [{kind: ServiceAccount, namespace: kube-system, name: default}]
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: coredns, labels: {addonmanager.kubernetes.io/mode: Reconcile}}
data:
  Corefile: |
    .:53 {
        errors
        health {
            lameduck 2s
        }
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa {
            pods insecure
            fallthrough in-addr.arpa ip6.arpa
        }
        prometheus :9153
        forward . /etc/resolv.conf
        cache 30 {
            disable success cluster.local
            disable denial cluster.local
        }
        reload 2s 1s
        import custom/*.override
    }
    import custom/*.server
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: coredns-custom}
data:
  corp.server: |
    corp.example:53 {
        hosts {
            192.0.2.8 git.corp.example
        }
    }
  own.override: |
    rewrite name api.example.org kubernetes.default.svc.cluster.local
    hosts {
        192.0.2.7 vm.example.org
        fallthrough
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: kube-system, name: coredns, labels: {addonmanager.kubernetes.io/mode: Reconcile}}
spec:
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      dnsPolicy: Default
      containers:
        - name: coredns
          image: lab.invalid/stock/coredns:v1.12.1
          args: [-conf, /etc/coredns/Corefile]
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1}
          volumeMounts:
            - {name: config, mountPath: /etc/coredns}
            - {name: custom, mountPath: /etc/coredns/custom}
      volumes:
        - {name: config, configMap: {name: coredns}}
        - {name: custom, configMap: {name: coredns-custom}}
---
apiVersion: v1
kind: Service
metadata: {namespace: kube-system, name: kube-dns, labels: {addonmanager.kubernetes.io/mode: Reconcile}}
spec:
  clusterIP: 10.96.0.10
  selector: {k8s-app: kube-dns}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53}
