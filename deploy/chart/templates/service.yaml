{{- /* While the stand-in has the address, an upgrade must neither fail on it nor take another. */ -}}
{{- if not (include "podptr.standIn" .) -}}
# Cluster DNS and dnsConfig refer to this Service by its cluster IP. To keep that
# when the Service is made again, set spec.clusterIP.
apiVersion: v1
kind: Service
metadata:
  {{- include "podptr.metadata" (dict "root" . "labels" .Values.serviceLabels "annotations" .Values.serviceAnnotations) | nindent 2 }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "podptr.selector" . | nindent 4 }}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
    - {name: metrics, port: 9153}
{{- end }}
