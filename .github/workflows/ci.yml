name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        targets: [lint lint-workflows, test demo, test-race, test-chart test-release]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          check-latest: true
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v3 # for Helm
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: make ${{ matrix.targets }}

  alerts:
    name: make test-alerts
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    container: golang:1.26-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: apt-get update && apt-get install -y --no-install-recommends prometheus # for promtool
      - run: make test-alerts

  e2e-packages:
    name: make e2e-packages
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      list: ${{ steps.list.outputs.list }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: list
        shell: bash # which fails if any command of a pipe does
        run: make --silent e2e-packages | jq --raw-input --raw-output '"list=\(split(" "))"' >> "$GITHUB_OUTPUT"

  e2e:
    name: make e2e E2E=${{ matrix.package }}
    needs: e2e-packages
    strategy:
      fail-fast: false
      matrix:
        package: ${{ fromJSON(needs.e2e-packages.outputs.list) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    # The tests take their container runtime from Debian's packages, and make namespaces of their own.
    container:
      image: golang:1.26-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3 # for Kubernetes and the older etcd releases
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: make e2e E2E="$PACKAGE"
        env:
          PACKAGE: ${{ matrix.package }}
      - uses: actions/upload-artifact@v6
        if: failure()
        with:
          name: e2e-logs-${{ strategy.job-index }}
          path: bin/e2e/logs
