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
