# Included by the root Makefile, so recipes run from the top of the checkout.
RUN ?= .
E2E_TEST = go -C e2e test -count=1 -v -timeout 30m -run '$(RUN)'
# These mostly wait for rollouts, so they run two at a time, the longest first. The others measure holds, and run alone.
E2E_WAITING := cli/standalone cli/install cli/helm

.PHONY: e2e bench

e2e: ## tests on a real cluster; E2E=./plugin/join RUN=TestStatefulSet picks some
	@go -C e2e build ./internal/lab # with all cores: -p 1 would limit the compiler too
ifdef E2E
	$(E2E_TEST) -p 1 $(E2E)
else
	$(E2E_TEST) -p 1 $$(go -C e2e list ./... | grep -v $(E2E_WAITING:%=-e /e2e/%$$)); alone=$$?; \
		$(E2E_TEST) -p 2 $(E2E_WAITING:%=./%) && exit $$alone
endif

bench: ## podptr's cost beside CoreDNS without it, on a real API server
	go -C e2e run ./bench $(BENCHFLAGS)
