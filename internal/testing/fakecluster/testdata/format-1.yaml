# stock.yaml after an install in format 1, with an option that the operator added.
# Frozen: clusters hold this, so every release must open it. Add a file for a new format.
apiVersion: v1
kind: Service
metadata: {namespace: kube-system, name: kube-dns}
spec:
  clusterIP: 10.96.0.10
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP, targetPort: 53}]
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: coredns}
data:
  Corefile: |
    .:53 {
        errors
        kubernetes cluster.local in-addr.arpa ip6.arpa {
           fallthrough in-addr.arpa ip6.arpa
        }
        prometheus :9153
        forward . /etc/resolv.conf
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: kube-system
  name: coredns
  labels: {k8s-app: kube-dns}
spec:
  replicas: 0
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {k8s-app: kube-dns}
  template:
    metadata:
      labels: {k8s-app: kube-dns}
    spec:
      serviceAccountName: coredns
      containers:
        - name: coredns
          image: example.org/coredns:1
          args: [-conf, /etc/coredns/Corefile]
          resources:
            limits: {memory: 170Mi}
          readinessProbe:
            httpGet: {path: /ready, port: 8181}
          volumeMounts: [{name: config-volume, mountPath: /etc/coredns}]
      volumes:
        - name: config-volume
          configMap:
            name: coredns
            items: [{key: Corefile, path: Corefile}]
---
apiVersion: v1
data:
  Corefile: |
    .:53 {
        podptr {
            alias svc db
        }
        errors
        kubernetes cluster.local in-addr.arpa ip6.arpa {
           fallthrough in-addr.arpa ip6.arpa
        }
        prometheus :9153
        forward . /etc/resolv.conf
    }
kind: ConfigMap
metadata:
  annotations:
    podptr.github.io/copy-sha256: 7273e5cf7843202d7967dd1a163d6b74c5e544e42d97ba1d2229d61338e2d96e
    podptr.github.io/format: "1"
    podptr.github.io/stock-deployment: coredns
    podptr.github.io/stock-replicas: "3"
  labels:
    podptr.github.io/role: cluster-dns
  name: coredns-podptr
  namespace: kube-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    podptr.github.io/format: "1"
    podptr.github.io/stock-deployment: coredns
    podptr.github.io/stock-replicas: "3"
  labels:
    podptr.github.io/role: cluster-dns
  name: coredns-podptr
  namespace: kube-system
spec:
  replicas: 3
  selector:
    matchLabels:
      podptr.github.io/role: cluster-dns
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        podptr.github.io/config-sha256: 78865bda3390616c97675ce209865f27236496338008aa6a25ff0132d57bb327
      labels:
        k8s-app: kube-dns
        podptr.github.io/role: cluster-dns
    spec:
      containers:
      - args:
        - -conf
        - /etc/coredns/Corefile
        image: example.org/podptr:1
        name: coredns
        readinessProbe:
          httpGet:
            path: /ready
            port: 8181
        resources:
          limits:
            memory: 170Mi
        volumeMounts:
        - mountPath: /etc/coredns
          name: config-volume
      serviceAccountName: coredns
      volumes:
      - configMap:
          items:
          - key: Corefile
            path: Corefile
          name: coredns-podptr
        name: config-volume
status: {}
