.PHONY: alerts test-alerts

PROMETHEUS_RULE = { printf '%s\n' '\# Made from ../alerts.yaml by "make alerts".' 'apiVersion: monitoring.coreos.com/v1' \
	'kind: PrometheusRule' 'metadata:' '  name: podptr' 'spec:'; sed '/^\#/d; s/^./  &/' deploy/alerts.yaml; }

# promtool checks only rules, so each of the dashboard's queries is made into one.
DASHBOARD_RULES = { printf '%s\n' 'groups:' '- name: dashboard' '  rules:'; \
	sed -n 's/$$__rate_interval/5m/g; s/^ *"expr": \(".*"\),*$$/  - {record: query, expr: \1}/p' deploy/monitoring/dashboard.json; }

alerts: ## deploy/monitoring/prometheusrule.yaml, from deploy/alerts.yaml
	@$(PROMETHEUS_RULE) >deploy/monitoring/prometheusrule.yaml

test-alerts: ## needs Prometheus's promtool on PATH
	promtool test rules deploy/alerts_test.yaml
	@$(PROMETHEUS_RULE) | diff deploy/monitoring/prometheusrule.yaml - || { echo 'run "make alerts"'; exit 1; }
	@$(DASHBOARD_RULES) | promtool check rules --lint=none /dev/stdin
