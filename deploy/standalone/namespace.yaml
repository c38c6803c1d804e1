apiVersion: v1
kind: Namespace
metadata:
  name: podptr
  labels:
    pod-security.kubernetes.io/enforce: restricted
