# Values for a new release of the official CoreDNS chart (https://github.com/coredns/helm) that runs podptr's image:
# the chart's default Corefile, and podptr.
#
# Helm replaces a list whole, so on an existing release these would drop its own servers and env.
# For that, follow "With the CoreDNS chart" in docs/helm.md.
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

# Has Go collect garbage before the memory limit is reached.
env:
  - name: GOMEMLIMIT
    valueFrom:
      resourceFieldRef: {resource: limits.memory, divisor: "1"}
