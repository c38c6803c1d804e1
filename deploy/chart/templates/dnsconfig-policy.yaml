{{- if .Values.admissionPolicy.enabled -}}
{{- /* The annotation tells "kubectl podptr status" what the expressions below select. */ -}}
{{- $annotations := dict -}}
{{- with .Values.admissionPolicy.services }}{{ $annotations = dict "podptr.github.io/services" (join "," .) }}{{ end -}}
apiVersion: admissionregistration.k8s.io/{{ .Values.admissionPolicy.apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "podptr.clusterMetadata" (dict "root" . "suffix" "-dnsconfig" "annotations" $annotations) | nindent 2 }}
spec:
  failurePolicy: Ignore # a fault here must not keep pods from being made
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: Service}
  matchConstraints:
    # etcd's namespaces.
    namespaceSelector: {{ include "podptr.namespaceSelector" . }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    # A member's subdomain is the name of its headless Service.
    - name: member
      expression: 'has(object.spec.subdomain){{ with .Values.admissionPolicy.services }} && object.spec.subdomain in {{ toJson . }}{{ end }}'
    - name: no-settings-of-its-own
      expression: '!has(object.spec.dnsConfig) && object.spec.dnsPolicy == "ClusterFirst"'
    # With ClusterFirst, a pod on the host's network asks the node's resolvers.
    - name: pod-network
      expression: '!has(object.spec.hostNetwork) || !object.spec.hostNetwork'
  variables:
    - {name: domain, expression: '{{ quote .Values.clusterDomain }}'}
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
apiVersion: admissionregistration.k8s.io/{{ .Values.admissionPolicy.apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "podptr.clusterMetadata" (dict "root" . "suffix" "-dnsconfig") | nindent 2 }}
spec:
  policyName: {{ include "podptr.clusterName" . }}-dnsconfig
  # The address comes from podptr's Service. Without that Service, pods are left as they are.
  paramRef: {namespace: {{ quote .Release.Namespace }}, name: {{ include "podptr.name" . }}, parameterNotFoundAction: Allow}
{{- end }}
