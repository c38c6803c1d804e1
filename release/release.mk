# Images and release binaries; see docs/building.md. Recipes run from the repository's root.

TAG := $(shell sed -n 's/^const Tag = "\(.*\)"$$/\1/p' internal/version/version.go)
DIST ?= dist
# Where the files of "make dist" will be served, for the Krew manifest.
DIST_URL ?= https://downloads.example.org/podptr/$(TAG)
IMAGE_ARCHS := amd64 arm64
KUBECTL_PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64.exe

ACTIONLINT := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
KREW_VERSION := v0.4.3
KREW := $(CURDIR)/bin/krew-$(KREW_VERSION)/krew
GOVULNCHECK := golang.org/x/vuln/cmd/govulncheck@v1.10.0

# An image's only date is its commit's, so that building the commit again gives the same digest.
REVISION = $(shell git describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null)
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || echo 0)
PACK = go -C release run . -version $(TAG) -revision '$(REVISION)' -created $(SOURCE_DATE_EPOCH)

# $(call cross,COMMAND,OS-ARCH[.exe]) builds the target. Go's cache decides what is out of date.
platform = $(word $(1),$(subst -, ,$(basename $(2))))
cross = GOOS=$(call platform,1,$(2)) GOARCH=$(call platform,2,$(2)) go build -buildvcs=false -ldflags='-s -w' -o $@ ./cmd/$(1)
COREDNS_BINARIES := $(IMAGE_ARCHS:%=$(DIST)/coredns-linux-%)
KUBECTL_BINARIES := $(KUBECTL_PLATFORMS:%=$(DIST)/kubectl-podptr-%)

.PHONY: image push dist tag lint-workflows vulncheck test-release FORCE

$(DIST)/coredns-%: FORCE
	$(call cross,coredns,$*)

$(DIST)/kubectl-podptr-%: FORCE
	$(call cross,kubectl-podptr,$*)

image: $(DIST)/coredns-linux-$(shell go env GOHOSTARCH) ## dist/podptr-image.tar, named IMAGE
	@$(PACK) -image '$(or $(IMAGE),localhost/podptr)' -o $(abspath $(DIST)/podptr-image.tar) $(abspath $^)

push: $(if $(IMAGE),$(COREDNS_BINARIES)) ## publish every architecture as IMAGE, and the chart as CHART
	$(if $(IMAGE),,$(error name the image, as in: make push IMAGE=registry.example.org/podptr))
	@$(PACK) -image '$(IMAGE)' -chart '$(CHART)' -push $(abspath $^)

dist: $(COREDNS_BINARIES) $(KUBECTL_BINARIES) ## both commands for each platform, their archives, the Krew manifest and the chart
	$(PACK) -image '$(or $(IMAGE),registry.example.org/podptr)' -url '$(DIST_URL)' -dist $(abspath $(DIST) $^)

tag: ## print the release's Git and image tag
	@echo $(TAG)

lint-workflows:
	go run $(ACTIONLINT) .github/workflows/*.yml

vulncheck: ## needs the Go vulnerability database
	go run $(GOVULNCHECK) ./...

$(KREW):
	GOBIN=$(@D) go install sigs.k8s.io/krew/cmd/krew@$(KREW_VERSION)

# The tests build this checkout in other processes, which Go's test cache cannot see.
test-release: $(HELM) $(KREW) ## the image, the archives, the pushed chart, the plugin.cfg route and "go install"
	PATH="$(dir $(HELM)):$(dir $(KREW)):$$PATH" go -C release test -count=1 -timeout 45m ./...
