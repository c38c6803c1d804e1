# docs/helm.md describes these values.

# Empty makes podptr direct-only: it passes whatever is not about a member to the server that any pod asks.
# Set it only if cluster DNS is to forward a zone to podptr, and then to the cluster IP of cluster DNS's Service.
# With "none", podptr asks the node's resolvers, and its clients lose cluster DNS's stub domains, hosts and rewrite.
clusterDNS: ""
clusterDomain: cluster.local

# The lines of podptr's stanza, such as "alias svc db/etcd".
options: []
# The ranges of pod addresses to serve, as CIDRs or reverse zones. Empty means all.
zones: []

image:
  # No image is published. The chart that "make push" pushes names the image that it pushed.
  repository: registry.example.org/podptr
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:0123..., which wins over the tag.
  digest: ""
  pullPolicy: ""
# Such as [{name: registry-login}].
imagePullSecrets: []

service:
  # Pods name podptr by this address. Set it, so that a new install has the same one.
  clusterIP: ""

replicaCount: 2
# docs/performance.md has the memory limit for large clusters.
resources:
  requests:
    cpu: 100m
    memory: 70Mi
  limits:
    memory: 170Mi

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty spreads the pods over nodes where that is possible.
topologySpreadConstraints: []

podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}
serviceLabels: {}
serviceAnnotations: {}

global:
  # For every object, and the pods.
  commonLabels: {}
  # Added to imagePullSecrets. An item may be just a name.
  imagePullSecrets: []
  # Empty makes a class of the release's own, which is high and preempts nobody.
  priorityClassName: ""

# Gives new members a dnsConfig that names podptr.
admissionPolicy:
  enabled: false
  # v1 needs Kubernetes 1.36. 1.34 and 1.35 have v1beta1, once the feature is turned on in the API server.
  # Empty takes the newest that the cluster serves, and v1 in "helm template".
  apiVersion: ""
  # Empty picks the namespaces with the label podptr.github.io/dnsconfig=enabled.
  namespaceSelector: {}
  # The headless Services whose pods get it. Empty means every pod that has a subdomain.
  services: []
  # Such as [etcd, --version]. An etcd pod without an init container gets one that runs this in etcd's image,
  # so that its address is reported before etcd starts. A command that fails stops the pod.
  initCommand: []

# For the Prometheus Operator, which may select these objects by their labels.
prometheus:
  servicemonitor:
    enabled: false
    interval: 60s
    labels: {}
  prometheusrule:
    enabled: false
    labels: {}

# For Grafana's sidecar.
grafana:
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# "make manifests" sets "static", to make the kustomizations: fixed names, no namespace, and none of Helm's labels.
creator: helm
