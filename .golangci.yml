version: "2"

run:
  timeout: 45m # .ci/run lints at the lowest priority, beside the cluster tests

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gosec
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - thelper
    - unconvert
    - usetesting
    - wastedassign
  settings:
    depguard: # the layers of ARCHITECTURE.md
      rules:
        plugin:
          list-mode: lax
          files: [$all, "!$test", "!**/internal/cli/**", "!**/internal/testing/**", "!**/cmd/kubectl-podptr/**", "!**/e2e/**", "!**/release/**"]
          deny:
            - {pkg: github.com/podptr/podptr/internal/cli, desc: the plugin does not depend on the commands}
        commands:
          list-mode: lax
          files: ["**/internal/cli/**"]
          deny:
            - {pkg: github.com/podptr/podptr/podindex, desc: the commands do not depend on the plugin}
            - {pkg: github.com/podptr/podptr/internal/hold, desc: the commands do not depend on the plugin}
            - {pkg: github.com/podptr/podptr/internal/kubeplugin, desc: the commands do not depend on the plugin}
        judges:
          list-mode: lax
          files: ["**/clusterdns/*.go", "**/health/*.go", "**/remedy/*.go", "**/diagnose/*.go", "!$test"]
          deny:
            - {pkg: github.com/podptr/podptr/internal/cli/deploy/txn, desc: what loads or judges does not write}
    gosec:
      # Running programs and opening files that the user names is what the commands are for.
      # G104 repeats errcheck.
      excludes: [G104, G204, G304]
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test:
        begin: false
      benchmark:
        begin: false
  exclusions:
    presets: [common-false-positives, std-error-handling]
    rules:
      - path: _test\.go
        linters: [gosec]
      - path: ^e2e/bench/
        text: G404 # its shuffles need no secrecy
        linters: [gosec]

formatters:
  enable: [gofmt]
