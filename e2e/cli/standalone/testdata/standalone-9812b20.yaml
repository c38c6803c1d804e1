# What "kubectl apply -k deploy/standalone" makes at commit 9812b20. Frozen: clusters hold this.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    pod-security.kubernetes.io/enforce: restricted
  name: podptr
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podptr
  namespace: podptr
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podptr
rules:
- apiGroups:
  - ""
  resources:
  - pods
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podptr
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podptr
subjects:
- kind: ServiceAccount
  name: podptr
  namespace: podptr
---
apiVersion: v1
data:
  Corefile: |
    .:53 {
        errors
        health {
            lameduck 5s
        }
        ready
        prometheus :9153
        podptr
        # Whatever is not about a member gets the answer that cluster DNS would give.
        kubernetes cluster.local in-addr.arpa ip6.arpa {
            pods insecure
            fallthrough in-addr.arpa ip6.arpa
            ttl 30
        }
        # The node's resolvers. Cluster DNS would send a reverse query straight back.
        forward . /etc/resolv.conf {
            max_concurrent 1000
        }
        cache 30 {
            disable success cluster.local
            disable denial cluster.local
        }
        loop
        loadbalance
    }
kind: ConfigMap
metadata:
  name: podptr-bgkmdf5cbd
  namespace: podptr
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: podptr
  name: podptr
  namespace: podptr
spec:
  ports:
  - name: dns
    port: 53
    protocol: UDP
  - name: dns-tcp
    port: 53
    protocol: TCP
  - name: metrics
    port: 9153
  selector:
    app.kubernetes.io/name: podptr
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podptr
  namespace: podptr
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: podptr
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podptr
    spec:
      containers:
      - args:
        - -conf
        - /etc/coredns/Corefile
        env:
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef:
              resource: limits.memory
        image: registry.example.org/podptr:v1.15.0-podptr.1
        livenessProbe:
          failureThreshold: 5
          httpGet:
            path: /health
            port: 8080
          initialDelaySeconds: 60
          timeoutSeconds: 5
        name: coredns
        ports:
        - containerPort: 53
          name: dns
          protocol: UDP
        - containerPort: 53
          name: dns-tcp
          protocol: TCP
        - containerPort: 9153
          name: metrics
        readinessProbe:
          httpGet:
            path: /ready
            port: 8181
          periodSeconds: 2
        resources:
          limits:
            memory: 170Mi
          requests:
            cpu: 100m
            memory: 70Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - NET_BIND_SERVICE
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/coredns
          name: config
          readOnly: true
      dnsPolicy: Default
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: podptr
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: podptr
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - configMap:
          name: podptr-bgkmdf5cbd
        name: config
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podptr
  namespace: podptr
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: podptr
  unhealthyPodEvictionPolicy: AlwaysAllow
