# Made from deploy/chart by "make manifests".
# Cluster DNS and dnsConfig refer to this Service by its cluster IP. To keep that
# when the Service is made again, set spec.clusterIP.
apiVersion: v1
kind: Service
metadata:
  name: podptr
  labels:
    app.kubernetes.io/name: podptr
spec:
  selector:
    app.kubernetes.io/name: podptr
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
    - {name: metrics, port: 9153}
