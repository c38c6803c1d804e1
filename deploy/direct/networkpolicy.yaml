# Made from deploy/chart by "make manifests".
# Keeps podptr working where a policy denies all traffic by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: podptr
  labels:
    app.kubernetes.io/name: podptr
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: podptr
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 9153, protocol: TCP}
  # To the API server, cluster DNS and the node's resolvers, whose addresses and ports differ from cluster to cluster.
  egress:
    - {}
