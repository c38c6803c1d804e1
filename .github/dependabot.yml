version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
  # Whoever builds CoreDNS through plugin.cfg inherits the root module's versions,
  # so the others move when CoreDNS moves them. Vulnerabilities are for "make vulncheck".
  - package-ecosystem: gomod
    directories: [/, /e2e]
    schedule:
      interval: weekly
    allow:
      - dependency-name: github.com/coredns/coredns
  - package-ecosystem: gomod
    directory: /release
    schedule:
      interval: monthly
    groups:
      release:
        patterns: ["*"]
