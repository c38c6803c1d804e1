apiVersion: v1
kind: Namespace
metadata:
  name: etcd-example
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  publishNotReadyAddresses: true # members must find each other before any is ready
  selector:
    app.kubernetes.io/name: etcd
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  replicas: 3
  serviceName: etcd
  podManagementPolicy: Parallel # no member is ready without a quorum
  selector:
    matchLabels:
      app.kubernetes.io/name: etcd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: etcd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # etcd reads every variable that begins with ETCD_
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: etcd
          image: registry.k8s.io/etcd:3.6.5-0
          command: [/usr/local/bin/etcd]
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: DOMAIN
              value: etcd.etcd-example.svc.cluster.local
          args:
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --initial-cluster=etcd-0=https://etcd-0.$(DOMAIN):2380,etcd-1=https://etcd-1.$(DOMAIN):2380,etcd-2=https://etcd-2.$(DOMAIN):2380
            - --initial-advertise-peer-urls=https://$(POD).$(DOMAIN):2380
            - --listen-peer-urls=https://0.0.0.0:2380
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/tls/ca.crt
            - --peer-cert-file=/tls/tls.crt
            - --peer-key-file=/tls/tls.key
            - --advertise-client-urls=https://$(POD).$(DOMAIN):2379
            - --listen-client-urls=https://0.0.0.0:2379
            - --client-cert-auth
            - --trusted-ca-file=/tls/ca.crt
            - --cert-file=/tls/tls.crt
            - --key-file=/tls/tls.key
            - --listen-metrics-urls=http://0.0.0.0:2381
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: etcd-tls
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
