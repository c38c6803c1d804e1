# Made from deploy/chart by "make manifests".
# Lookups depend on these pods, so they get the highest priority that is not the system's own, and are
# the last to be evicted. They preempt nobody. Many clusters allow system-cluster-critical only in kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podptr-nonpreempting
  labels:
    app.kubernetes.io/name: podptr
value: 1000000000
preemptionPolicy: Never
