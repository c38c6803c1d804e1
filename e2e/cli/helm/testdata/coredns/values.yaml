image: {repository: example.org/coredns, tag: "1"}
rollingUpdate: {maxUnavailable: 1}
resources: {limits: {memory: 128Mi}}
service: {clusterIP: ""}
tolerations: []
env: []
servers: []
