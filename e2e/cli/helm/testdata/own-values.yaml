# A release of the CoreDNS chart that has servers and env of its own.
image: {repository: lab.invalid/stock/coredns, tag: v1.12.1}
service: {clusterIP: 10.96.0.10}
tolerations: [{key: dedicated, operator: Exists}]
env: [{name: VM_ADDRESS, value: 192.0.2.7}]
servers:
  - zones: [{zone: ., use_tcp: true}]
    port: 53
    plugins:
      - {name: errors}
      - {name: health, configBlock: lameduck 5s}
      - {name: ready}
      - {name: rewrite, parameters: name api.example.org kubernetes.default.svc.cluster.local}
      - {name: hosts, configBlock: "{$VM_ADDRESS} vm.example.org\nfallthrough"}
      - {name: kubernetes, parameters: cluster.local in-addr.arpa ip6.arpa, configBlock: fallthrough in-addr.arpa ip6.arpa}
      - {name: prometheus, parameters: "0.0.0.0:9153"}
      - {name: forward, parameters: . /etc/resolv.conf}
      - {name: reload}
  - zones: [{zone: corp.example}]
    port: 53
    plugins:
      - {name: hosts, configBlock: 192.0.2.8 git.corp.example}
