# Included by the root Makefile, so recipes run from the top of the checkout.
E2E ?= ./...
RUN ?= .

.PHONY: e2e bench

e2e: ## tests on a real cluster; E2E=./join RUN=TestStatefulSet picks some
	@go -C e2e build ./lab # with all cores: -p 1 would limit the compiler too
	go -C e2e test -p 1 -count=1 -v -timeout 30m -run '$(RUN)' $(E2E)

bench: ## podptr's cost beside CoreDNS without it, on a real API server
	go -C e2e run ./bench $(BENCHFLAGS)
