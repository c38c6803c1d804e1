# Gives the pods of one Service a dnsConfig that names the standalone podptr, for etcd pods that an
# operator makes and has no such field for. See "Name it in dnsConfig" in docs/install.md.
#
# It needs Kubernetes 1.36. On 1.34, write v1beta1 for both v1, and turn the feature on in the API server.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: podptr-dnsconfig
spec:
  failurePolicy: Ignore # a fault here must not keep pods from being made
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: Service}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    # Set etcd's namespace and headless Service here.
    - name: member
      expression: request.namespace == "db" && has(object.spec.subdomain) && object.spec.subdomain == "etcd"
    - name: no-settings-of-its-own
      expression: '!has(object.spec.dnsConfig) && object.spec.dnsPolicy == "ClusterFirst"'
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
spec:
  policyName: podptr-dnsconfig
  # The address comes from podptr's Service. Without that Service, pods are left as they are.
  paramRef: {namespace: podptr, name: podptr, parameterNotFoundAction: Allow}
