# Prometheus alerting rules for podptr. docs/operations.md says what to do about each.
# With the Prometheus Operator, use this file as the spec of a PrometheusRule.
groups:
  - name: podptr
    rules:
      - alert: PodptrWatchBroken
        expr: coredns_podptr_watch_healthy == 0
        for: 5m # outlasts a restart of the API server
        labels:
          severity: warning
        annotations:
          summary: podptr on {{ $labels.instance }} cannot watch pods and Services
          description: New members are not named, so etcd may refuse them. The replica's log has the cause and the remedy.

      # A few waits run out whenever somebody asks about an unused address while a member starts.
      - alert: PodptrWaitsRunningOut
        expr: sum by (job) (increase(coredns_podptr_waits_total{outcome=~"timeout|overflow"}[10m])) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Reverse lookups wait in vain for a starting member's address
          description: A member is stuck without an address, or its kubelet is slow to report it. Look for pods in ContainerCreating.
