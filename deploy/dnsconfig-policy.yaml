# Made from deploy/chart by "make manifests".
#
# Gives the pods of one Service a dnsConfig that names the standalone podptr, for etcd pods that an
# operator makes and has no such field for. Put etcd's namespace and headless Service in place of
# db and etcd below. See "Name it in dnsConfig" in docs/install.md.
#
# It needs Kubernetes 1.36. On 1.34 and 1.35, write v1beta1 for both v1, and turn the feature on in the API server.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: podptr-dnsconfig
  labels:
    app.kubernetes.io/name: podptr
  annotations:
    podptr.github.io/services: etcd
spec:
  failurePolicy: Ignore # a fault here must not keep pods from being made
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: Service}
  matchConstraints:
    # etcd's namespaces.
    namespaceSelector: {"matchLabels":{"kubernetes.io/metadata.name":"db"}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    # A member's subdomain is the name of its headless Service.
    - name: member
      expression: 'has(object.spec.subdomain) && object.spec.subdomain in ["etcd"]'
    # With ClusterFirst, a pod on the host's network asks the node's resolvers.
    - name: pod-network
      expression: '!has(object.spec.hostNetwork) || !object.spec.hostNetwork'
  variables:
    - {name: domain, expression: '"cluster.local"'}
    - {name: address, expression: 'string(params.spec.clusterIP)'}
    - {name: ownNameservers, expression: 'object.spec.?dnsConfig.?nameservers.orValue([])'}
    - name: clusterSearches
      expression: '[request.namespace + ".svc." + variables.domain, "svc." + variables.domain, variables.domain]'
    # In the order that the kubelet would give them.
    - name: searches
      expression: 'variables.clusterSearches + object.spec.?dnsConfig.?searches.orValue([]).filter(s, !(s in variables.clusterSearches))'
    # The API server would refuse a pod with a longer list of searches.
    - name: getsDNSConfig
      expression: >-
        object.spec.dnsPolicy == "ClusterFirst" && size(variables.ownNameservers) == 0 &&
        size(variables.searches) <= 32 && size(variables.searches.join(" ")) <= 2048
  # The values are plain maps, since Object{} in a list can make the request panic.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.getsDNSConfig ? [] :
          (has(object.spec.dnsConfig) ? [] : [JSONPatch{op: "add", path: "/spec/dnsConfig", value: {}}]) +
          (object.spec.?dnsConfig.?options.hasValue() ? [] : [JSONPatch{op: "add", path: "/spec/dnsConfig/options", value: []}]) +
          (object.spec.?dnsConfig.?options.orValue([]).exists(o, o.?name.orValue("") == "ndots") ? [] :
            [JSONPatch{op: "add", path: "/spec/dnsConfig/options/-", value: {"name": "ndots", "value": "5"}}]) +
          [
            JSONPatch{op: "replace", path: "/spec/dnsPolicy", value: "None"},
            JSONPatch{op: "add", path: "/spec/dnsConfig/nameservers", value: [variables.address]},
            JSONPatch{op: "add", path: "/spec/dnsConfig/searches", value: variables.searches}
          ]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: podptr-dnsconfig
  labels:
    app.kubernetes.io/name: podptr
spec:
  policyName: podptr-dnsconfig
  # The address comes from podptr's Service. Without that Service, pods are left as they are.
  paramRef: {namespace: "podptr", name: podptr, parameterNotFoundAction: Allow}
