# Values that put podptr into the official CoreDNS chart (https://github.com/coredns/helm).
# Apply them only once podptr's image runs, as "With Helm" in docs/install.md says.

# Helm replaces a list whole, so this is the entire Corefile: the chart's default, and podptr.
# If your release has servers of its own, add podptr to those and leave these out.
servers:
  - zones:
      - zone: .
        use_tcp: true
    port: 53
    plugins:
      - name: podptr
        # configBlock: |-
        #   alias svc db/etcd
      - name: errors
      - name: health
        configBlock: |-
          lameduck 10s
      - name: ready
      - name: kubernetes
        parameters: cluster.local in-addr.arpa ip6.arpa
        configBlock: |-
          pods insecure
          fallthrough in-addr.arpa ip6.arpa
          ttl 30
      - name: prometheus
        parameters: 0.0.0.0:9153
      - name: forward
        parameters: . /etc/resolv.conf
      - name: cache
        parameters: 30
      - name: loop
      - name: reload
      - name: loadbalance

# Has Go collect garbage before the memory limit is reached. This list too replaces your own.
env:
  - name: GOMEMLIMIT
    valueFrom:
      resourceFieldRef: {resource: limits.memory, divisor: "1"}
