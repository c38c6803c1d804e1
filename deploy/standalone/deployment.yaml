# Made from deploy/chart by "make manifests".
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podptr
  labels:
    app.kubernetes.io/name: podptr
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: podptr
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podptr
  labels:
    app.kubernetes.io/name: podptr
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: podptr
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podptr
        istio.io/dataplane-mode: none
    spec:
      serviceAccountName: podptr
      priorityClassName: "podptr-nonpreempting"
      dnsPolicy: Default # decides what /etc/resolv.conf means in the Corefile
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: podptr
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: coredns
          image: "podptr"
          args: [-conf, /etc/coredns/Corefile]
          ports:
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
            - {name: metrics, containerPort: 9153}
          livenessProbe:
            httpGet: {path: /health, port: 8080}
            initialDelaySeconds: 60
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /ready, port: 8181}
            periodSeconds: 2
          resources:
            limits:
              memory: 170Mi
            requests:
              cpu: 100m
              memory: 70Mi
          env:
            - name: GOMEMLIMIT # so that Go collects garbage before the limit is reached; remove it with the limit
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_BIND_SERVICE]
          volumeMounts:
            - {name: config, mountPath: /etc/coredns, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: podptr
