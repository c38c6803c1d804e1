# It lacks the label of the other objects, so that "kubectl delete -k" with that label as its selector spares it.
apiVersion: v1
kind: Namespace
metadata:
  name: podptr
  labels:
    pod-security.kubernetes.io/enforce: restricted
