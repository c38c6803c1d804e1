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
      - {series: 'coredns_podptr_waits_total{job="stuck", namespace="platform", outcome="timeout"}', values: 0+5x20}
    alert_rule_test:
      - alertname: PodptrWaitsRunningOut
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: stuck, namespace: platform}
            exp_annotations:
              summary: Holds for a starting member's address keep running out
              description: A member is stuck without an address, or its kubelet is slow to report it. Look for pods in ContainerCreating.

  - interval: 1m
    input_series:
      - {series: 'coredns_podptr_synced{job="dns", instance="edited"}', values: 1x60}
      - {series: 'coredns_reload_failed_total{job="dns", instance="edited"}', values: 0 0 1x58}
      - {series: 'coredns_reload_failed_total{job="another", instance="not ours"}', values: 1x60}
    alert_rule_test:
      - {alertname: PodptrReloadFailed, eval_time: 1m, exp_alerts: []}
      - alertname: PodptrReloadFailed
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dns, instance: edited}
            exp_annotations:
              summary: CoreDNS on edited has refused a changed Corefile
              description: The next pod may not start. "kubectl podptr status" has the cause and the remedy. This clears when the pod is replaced.

  # Stock comes back beside podptr, which then goes altogether.
  - interval: 1m
    input_series:
      - {series: 'coredns_podptr_synced{job="dns", instance="podptr"}', values: 1x20 stale}
      - {series: 'coredns_plugin_enabled{job="dns", instance="podptr", name="kubernetes"}', values: 1x20 stale}
      - {series: 'coredns_plugin_enabled{job="dns", instance="stock", name="kubernetes"}', values: 1x60}
      - {series: 'coredns_plugin_enabled{job="dns", instance="node cache", name="forward"}', values: 1x60}
      - {series: 'coredns_plugin_enabled{job="another", instance="not ours", name="kubernetes"}', values: 1x60}
    alert_rule_test:
      - {alertname: PodptrMissingFromReplica, eval_time: 10m, exp_alerts: []}
      - alertname: PodptrMissingFromReplica
        eval_time: 16m
        exp_alerts: &stock
          - exp_labels: {severity: warning, job: dns, instance: stock}
            exp_annotations:
              summary: The DNS replica stock runs without podptr
              description: etcd may refuse members whose lookup it gets. Something has probably brought the original CoreDNS back; run "kubectl podptr status".
      - {alertname: PodptrMissingFromReplica, eval_time: 59m, exp_alerts: *stock}

  # One replica of the standalone goes, and then the other. In kube-system, the original CoreDNS takes over from a replacement.
  - interval: 1m
    input_series:
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="a"}', values: 1x10 stale}
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="b"}', values: 1x20 stale}
      - {series: 'coredns_podptr_synced{job="dns", namespace="kube-system", instance="c"}', values: 1x5 stale}
      - {series: 'coredns_plugin_enabled{job="dns", namespace="kube-system", instance="d", name="kubernetes"}', values: _x5 1x30}
    alert_rule_test:
      - {alertname: PodptrStandaloneDown, eval_time: 20m, exp_alerts: []}
      - alertname: PodptrStandaloneDown
        eval_time: 25m
        exp_alerts: &down
          - exp_labels: {severity: critical, job: podptr, namespace: platform}
            exp_annotations:
              summary: No replica of the standalone podptr is ready
              description: Reverse lookups that are forwarded to it fail, and pods that name it in dnsConfig have no DNS. Run "kubectl podptr status".

  # Both replicas are scraped throughout. One stops being ready, then the other, and later the first recovers.
  - interval: 1m
    input_series:
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="a"}', values: 1x4 stale _x14 1x10}
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="a", ready="false"}', values: _x5 0x14 stale}
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="b"}', values: 1x9 stale}
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="b", ready="false"}', values: _x10 0x20}
      - {series: 'coredns_plugin_enabled{job="podptr", namespace="platform", instance="b", ready="false", name="forward"}', values: _x10 1x20}
    alert_rule_test:
      - {alertname: PodptrStandaloneDown, eval_time: 9m, exp_alerts: []}
      - {alertname: PodptrStandaloneDown, eval_time: 17m, exp_alerts: *down}
      - {alertname: PodptrStandaloneDown, eval_time: 21m, exp_alerts: []}

  # No replica runs for three days, and then one does.
  - interval: 5m
    input_series:
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="a"}', values: 1x2 stale}
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="b"}', values: _x864 1x5}
    alert_rule_test:
      - {alertname: PodptrStandaloneDown, eval_time: 25h, exp_alerts: *down}
      - {alertname: PodptrStandaloneDown, eval_time: 71h, exp_alerts: *down}
      - {alertname: PodptrStandaloneDown, eval_time: 72h10m, exp_alerts: []}

  # A move from "kubectl podptr install" to the chart: the standalone starts, and the original CoreDNS comes back.
  - interval: 1m
    input_series:
      - {series: 'coredns_podptr_synced{job="dns", namespace="kube-system", instance="replacement"}', values: 1x10 stale}
      - {series: 'coredns_plugin_enabled{job="dns", namespace="kube-system", instance="replacement", name="kubernetes"}', values: 1x10 stale}
      - {series: 'coredns_plugin_enabled{job="dns", namespace="kube-system", instance="original", name="kubernetes"}', values: _x9 1x60}
      - {series: 'coredns_podptr_synced{job="podptr", namespace="platform", instance="a"}', values: _x5 1x60}
    alert_rule_test:
      - {alertname: PodptrMissingFromReplica, eval_time: 40m, exp_alerts: []}
      - {alertname: PodptrStandaloneDown, eval_time: 40m, exp_alerts: []}
