rule_files: [alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - {series: 'coredns_podptr_watch_healthy{instance="blip"}', values: 1 0 0 0 1x10}
      - {series: 'coredns_podptr_watch_healthy{instance="down"}', values: 1 0x10}
    alert_rule_test:
      - {alertname: PodptrWatchBroken, eval_time: 3m, exp_alerts: []}
      - alertname: PodptrWatchBroken
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: down}
            exp_annotations:
              summary: podptr on down cannot watch pods and Services
              description: New members are not named, so etcd may refuse them. The replica's log has the cause and the remedy.

  - interval: 1m
    input_series:
      - {series: 'coredns_podptr_waits_total{job="busy", outcome="member"}', values: 0+50x20}
      - {series: 'coredns_podptr_waits_total{job="busy", outcome="timeout"}', values: 0 3x20}
      - {series: 'coredns_podptr_waits_total{job="stuck", outcome="timeout"}', values: 0+5x20}
    alert_rule_test:
      - alertname: PodptrWaitsRunningOut
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: stuck}
            exp_annotations:
              summary: Reverse lookups wait in vain for a starting member's address
              description: A member is stuck without an address, or its kubelet is slow to report it. Look for pods in ContainerCreating.
