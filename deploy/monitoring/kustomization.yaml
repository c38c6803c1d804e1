# Alerts for the Prometheus Operator, and a dashboard for Grafana's sidecar.
# See "Alerts" in docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - prometheusrule.yaml

configMapGenerator:
  - name: podptr-dashboard
    files: [podptr.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
