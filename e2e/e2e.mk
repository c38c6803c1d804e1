# Included by the root Makefile, so recipes run from the top of the checkout.
RUN ?= .
# The longest packages start first, so that none is left running alone at the end.
E2E_LONGEST := ./cli/standalone ./cli/install ./cli/check ./cli/fleet ./cli/nodes ./cli/helm ./plugin/join
E2E_TESTED := $(sort $(patsubst e2e/%/,./%,$(dir $(wildcard e2e/cli/*/*_test.go e2e/plugin/*/*_test.go e2e/internal/*/*_test.go))))
E2E ?= $(E2E_LONGEST) $(filter-out $(E2E_LONGEST),$(E2E_TESTED))
E2E_JOBS ?= 2

.PHONY: e2e e2e-packages bench

e2e: ## tests on real clusters, two packages side by side; E2E=./plugin/join RUN=TestStatefulSet picks some
	@go -C e2e build ./internal/lab # with all cores: -p would limit the compiler too
	go -C e2e test -count=1 -v -timeout 30m -p $(E2E_JOBS) -run '$(RUN)' $(E2E)

e2e-packages: ## what e2e runs; the GitHub workflow gives each a job
	@echo $(E2E)

bench: ## podptr's cost beside CoreDNS without it, and how many members join
	go -C e2e run ./bench $(BENCHFLAGS)
