# Made from deploy/chart by "make manifests".
#
# Gives the pods of one Service a dnsConfig that names the standalone podptr, for etcd pods that an
# operator makes and has no such field for. Put etcd's namespace and headless Service in place of
# db and etcd below. See "Name it in dnsConfig" in docs/install.md.
#
# It needs Kubernetes 1.36. On 1.34, write v1beta1 for both v1, and turn the feature on in the API server.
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
    - name: no-settings-of-its-own
      expression: '!has(object.spec.dnsConfig) && object.spec.dnsPolicy == "ClusterFirst"'
    # With ClusterFirst, a pod on the host's network asks the node's resolvers.
    - name: pod-network
      expression: '!has(object.spec.hostNetwork) || !object.spec.hostNetwork'
  variables:
    - {name: domain, expression: '"cluster.local"'}
  mutations:
    # The values are plain maps, since Object{} in a list can make the request panic.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [
            JSONPatch{op: "replace", path: "/spec/dnsPolicy", value: "None"},
            JSONPatch{op: "add", path: "/spec/dnsConfig", value: {
              "nameservers": dyn([string(params.spec.clusterIP)]),
              "searches": dyn([request.namespace + ".svc." + variables.domain, "svc." + variables.domain, variables.domain]),
              "options": dyn([{"name": "ndots", "value": "5"}])
            }}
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
