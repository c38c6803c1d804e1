.PHONY: test-alerts

test-alerts: ## needs Prometheus's promtool on PATH
	promtool test rules deploy/alerts_test.yaml
