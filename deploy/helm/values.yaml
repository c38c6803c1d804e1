# Values that put podptr into the official CoreDNS chart (https://github.com/coredns/helm).
# "With Helm" in docs/install.md gives the order in which to apply them.
image:
  # No image is published. Name the one that you pushed with "make push".
  repository: registry.example.org/podptr
  tag: v1.15.0-podptr.1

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
          lameduck 5s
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

# The chart's default stops the only pod before its successor is ready.
rollingUpdate:
  maxUnavailable: 0

resources:
  limits:
    memory: 170Mi # docs/performance.md has the rule for large clusters

env:
  - name: GOMEMLIMIT
    valueFrom:
      resourceFieldRef: {resource: limits.memory}

# The image's binary has this file capability, and does not start in a container that lacks it.
securityContext:
  capabilities:
    add: [NET_BIND_SERVICE]
