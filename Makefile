# One set of build flags everywhere, so that vet, lint, tests and images share compiled packages.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod ./*/go.mod))
GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/bin/golangci-lint-$(GOLANGCI_VERSION)

.PHONY: build coredns demo test test-race build-race lint

build: ## bin/coredns, and bin/kubectl-podptr with its shell completion
	go build -o bin/ ./cmd/...
	cp cmd/kubectl-podptr/kubectl_complete-podptr bin/

coredns:
	@echo "Building CoreDNS with podptr. A first build takes a few minutes."
	@go build -o bin/ ./cmd/coredns

demo: coredns ## etcd's peer check, without podptr and with it
	@go run ./hack/demo bin/coredns

test: ## needs only Go, and shares the demo's build
	go test ./...

# These repeat a command for every case of a long list, which takes minutes with the race detector.
EXHAUSTIVE := TestEveryReadFails|TestEveryFault|TestEverySecondActor|TestACommandIsAdvisedOnlyWhereItIsAccepted

test-race: ## the race detector needs a C compiler, and a build of its own
	CGO_ENABLED=1 go test -race -skip '^($(EXHAUSTIVE))$$' ./...

build-race: ## only the slow part of test-race, so that it can be done ahead
	CGO_ENABLED=1 go build -race ./...

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	@set -ex; for m in $(MODULES); do go -C $$m vet ./...; (cd $$m && $(GOLANGCI) run ./...); done

$(GOLANGCI):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@

include $(wildcard */*.mk)
