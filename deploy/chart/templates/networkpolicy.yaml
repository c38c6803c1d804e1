# Keeps podptr working where a policy denies all traffic by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podptr.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "podptr.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 9153, protocol: TCP}
  # To the API server, cluster DNS and the node's resolvers, whose addresses and ports differ from cluster to cluster.
  egress:
    - {}
