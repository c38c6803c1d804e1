# Made from deploy/chart by "make manifests".
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podptr
  labels:
    app.kubernetes.io/name: podptr
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podptr
  labels:
    app.kubernetes.io/name: podptr
rules:
  # For podptr.
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podptr
  labels:
    app.kubernetes.io/name: podptr
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podptr
subjects:
  - kind: ServiceAccount
    name: podptr
