# The chart, and the files that are made from it. Recipes run from the repository's root.
.PHONY: manifests test-chart test-alerts

HELM_VERSION := 4.2.0
HELM := $(CURDIR)/bin/helm-$(HELM_VERSION)/bin/helm

# promtool checks only rules, so each of the dashboard's queries is made into one.
DASHBOARD_RULES = { printf '%s\n' 'groups:' '- name: dashboard' '  rules:'; \
	sed -n 's/$$__rate_interval/5m/g; s/^ *"expr": \(".*"\),*$$/  - {record: query, expr: \1}/p' deploy/monitoring/dashboard.json; }

$(CURDIR)/bin/helm-%/bin/helm:
	micromamba create --yes --quiet --no-deps --prefix $(CURDIR)/bin/helm-$* --override-channels --channel conda-forge kubernetes-helm=$*

manifests: $(HELM) ## deploy/direct, deploy/standalone, the policy and the monitoring files, from deploy/chart
	deploy/generate.sh $(HELM) deploy

test-chart: $(HELM) ## lints the chart, and fails if "make manifests" would change a file
	$(HELM) lint --strict deploy/chart
	@$(HELM) show chart deploy/chart | grep -cxE 'version: $(TAG:v%=%)|appVersion: $(TAG)' | grep -qx 2 || { echo 'deploy/chart/Chart.yaml must name $(TAG)'; exit 1; }
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && cp -R deploy/. "$$fresh" && deploy/generate.sh $(HELM) "$$fresh" && \
		{ diff -ru deploy "$$fresh" || { echo 'These files are made from deploy/chart. Change that, and run "make manifests".'; exit 1; }; }

test-alerts: ## needs Prometheus's promtool on PATH
	promtool test rules deploy/alerts_test.yaml
	@$(DASHBOARD_RULES) | promtool check rules --lint=none /dev/stdin
