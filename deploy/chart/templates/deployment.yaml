apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podptr.metadata" (dict "root" . "annotations" .Values.deploymentAnnotations) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "podptr.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- /* In an Istio ambient mesh, the NetworkPolicy would block the pods' probes. */}}
        {{- include "podptr.labels" (list . (merge dict (.Values.podLabels | default dict) (dict "istio.io/dataplane-mode" "none"))) | nindent 8 }}
      {{- if not (include "podptr.static" .) }}
      {{- /* The checksum replaces the pods when the Corefile changes, so that --wait covers the change. */}}
      annotations:
        {{- merge (dict "checksum/config" (include "podptr.corefile" . | sha256sum)) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "podptr.name" . }}
      priorityClassName: {{ .Values.global.priorityClassName | default (print (include "podptr.clusterName" .) "-nonpreempting") | quote }}
      dnsPolicy: {{ include "podptr.dnsPolicy" . }} # decides what /etc/resolv.conf means in the Corefile
      {{- with include "podptr.pullSecrets" . }}
      imagePullSecrets:
        {{- . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "podptr.selector" . | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: coredns
          image: {{ include "podptr.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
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
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- if dig "limits" "memory" "" (.Values.resources | default dict) }}
          env:
            - name: GOMEMLIMIT # so that Go collects garbage before the limit is reached; remove it with the limit
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          {{- end }}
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
            name: {{ include "podptr.name" . }}{{ include "podptr.configSuffix" . }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "podptr.metadata" (dict "root" .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "podptr.selector" . | nindent 6 }}
