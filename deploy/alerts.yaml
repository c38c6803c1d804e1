# Made from deploy/chart by "make manifests".
# Prometheus alerting rules for podptr. docs/operations.md says what to do about each.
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

      # A few holds run out whenever somebody asks about an unused address while a member starts.
      - alert: PodptrWaitsRunningOut
        expr: sum by (job, namespace) (increase(coredns_podptr_waits_total{outcome=~"timeout|overflow"}[10m])) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Holds for a starting member's address keep running out
          description: A member is stuck without an address, or its kubelet is slow to report it. Look for pods in ContainerCreating.

      # The pod serves on with its old Corefile, so nothing else shows this before a pod restarts.
      - alert: PodptrReloadFailed
        expr: coredns_reload_failed_total > 0 and on (job, namespace) coredns_podptr_synced
        labels:
          severity: warning
        annotations:
          summary: CoreDNS on {{ $labels.instance }} has refused a changed Corefile
          description: The next pod may not start. "kubectl podptr status" has the cause and the remedy. This clears when the pod is replaced.

      # Only replicas with the kubernetes plugin count, which leaves out node caches.
      # A job that has lost podptr altogether is fine if another job has it: podptr has moved to a standalone.
      - alert: PodptrMissingFromReplica
        expr: >-
          count by (job, namespace, instance) (coredns_plugin_enabled{name="kubernetes"})
          unless on (job, instance) coredns_podptr_synced
          and on (job, namespace) (coredns_podptr_synced or (max_over_time(coredns_podptr_synced[1d]) unless on () coredns_podptr_synced))
        for: 15m # outlasts an install or an uninstall
        labels:
          severity: warning
        annotations:
          summary: The DNS replica {{ $labels.instance }} runs without podptr
          description: etcd may refuse members whose lookup it gets. Something has probably brought the original CoreDNS back; run "kubectl podptr status".

      # A job whose podptr has given way to another CoreDNS is not down, and has the alert above.
      # The alert's own series keeps it firing after the first day. The scrape job sets the label "ready".
      - alert: PodptrStandaloneDown
        expr: >-
          count by (job, namespace) (
            max_over_time(coredns_podptr_synced[1d])
            or (max_over_time(ALERTS{alertname="PodptrStandaloneDown", alertstate="firing"}[1d]) unless on () coredns_podptr_synced)
          )
          unless on (job, namespace) (coredns_podptr_synced{ready!="false"} or coredns_plugin_enabled{ready!="false"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of the standalone podptr is ready
          description: Reverse lookups that are forwarded to it fail, and pods that name it in dnsConfig have no DNS. Run "kubectl podptr status".
