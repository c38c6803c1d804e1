# What commit 1873b8d left after "install --standalone" and "configure --set 'ttl 4'".
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    kubernetes.io/metadata.name: podptr
    pod-security.kubernetes.io/enforce: restricted
    podptr.github.io/role: standalone
  name: podptr
spec:
  finalizers:
  - kubernetes
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
  name: podptr-nonpreempting
preemptionPolicy: Never
value: 1000000000
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
  name: podptr
rules:
- apiGroups:
  - ''
  resources:
  - pods
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - ''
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
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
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
kind: ServiceAccount
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
  name: podptr
  namespace: podptr
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
  name: podptr
  namespace: podptr
spec:
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: dns
    port: 53
    protocol: UDP
    targetPort: 53
  - name: dns-tcp
    port: 53
    protocol: TCP
    targetPort: 53
  - name: metrics
    port: 9153
    protocol: TCP
    targetPort: 9153
  selector:
    app.kubernetes.io/name: podptr
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
  name: podptr
  namespace: podptr
spec:
  egress:
  - {}
  ingress:
  - ports:
    - port: 53
      protocol: UDP
    - port: 53
      protocol: TCP
    - port: 9153
      protocol: TCP
  podSelector:
    matchLabels:
      app.kubernetes.io/name: podptr
  policyTypes:
  - Ingress
  - Egress
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
  name: podptr
  namespace: podptr
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: podptr
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
data:
  Corefile: |
    # podptr's options go here.
    (podptr) {
        podptr cluster.local {
            ttl 4
        }
    }

    # A forwarder's reverse query may have come from cluster DNS, so it must not go back there.
    in-addr.arpa:53 ip6.arpa:53 {
        metadata
        view forwarders {
            expr metadata('podptr/forwarder') != 'false'
        }
        errors
        ready
        prometheus :9153
        import podptr
        kubernetes cluster.local in-addr.arpa ip6.arpa {
            fallthrough in-addr.arpa ip6.arpa
            ttl 30
        }
        forward . /etc/resolv.conf {
            max_concurrent 1000
        }
        cache 30
    }

    # Any other query that is not about a member gets the answer of cluster DNS.
    # Where that has no pods, as under GKE's Cloud DNS, the node's resolvers have the answers.
    .:53 {
        errors
        health {
            lameduck 5s
        }
        prometheus :9153
        import podptr
        forward . 10.96.0.10 /etc/resolv.conf {
            policy sequential
            max_concurrent 1000
        }
        loop
        reload
    }
kind: ConfigMap
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
  name: podptr
  namespace: podptr
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    podptr.github.io/format: '1'
  labels:
    app.kubernetes.io/name: podptr
    podptr.github.io/role: standalone
  name: podptr
  namespace: podptr
spec:
  progressDeadlineSeconds: 600
  replicas: 2
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: podptr
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        podptr.github.io/config-sha256: cd2e7e4b94c821d6dc6949a7e246c27303d9b418c4cb2fd8437ee7bdb78c29b0
      labels:
        app.kubernetes.io/name: podptr
        podptr.github.io/role: standalone
    spec:
      containers:
      - args:
        - -conf
        - /etc/coredns/Corefile
        env:
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef:
              divisor: '1'
              resource: limits.memory
        image: registry.example.org/podptr:earlier
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 5
          httpGet:
            path: /health
            port: 8080
            scheme: HTTP
          initialDelaySeconds: 60
          periodSeconds: 10
          successThreshold: 1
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
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /ready
            port: 8181
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 1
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
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /etc/coredns
          name: config
          readOnly: true
      dnsPolicy: Default
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: podptr-nonpreempting
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccount: podptr
      serviceAccountName: podptr
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: podptr
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - configMap:
          defaultMode: 420
          name: podptr
        name: config
