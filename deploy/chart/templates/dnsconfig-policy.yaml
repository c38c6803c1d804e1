{{- if .Values.admissionPolicy.enabled -}}
{{- $has := .Capabilities.APIVersions -}}
{{- $onlyBeta := and ($has.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy") (not ($has.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy")) -}}
{{- $version := .Values.admissionPolicy.apiVersion | default (ternary "v1beta1" "v1" $onlyBeta) -}}
{{- /* The annotation tells "kubectl podptr status" what the expressions below select. */ -}}
{{- $annotations := dict -}}
{{- with .Values.admissionPolicy.services }}{{ $annotations = dict "podptr.github.io/services" (join "," .) }}{{ end -}}
apiVersion: admissionregistration.k8s.io/{{ $version }}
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
    # With ClusterFirst, a pod on the host's network asks the node's resolvers.
    - name: pod-network
      expression: '!has(object.spec.hostNetwork) || !object.spec.hostNetwork'
  variables:
    - {name: domain, expression: '{{ quote .Values.clusterDomain }}'}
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
    {{- if .Values.admissionPolicy.initCommand }}
    # For each container, whether it declares etcd's peer port.
    - name: hasPeerPort
      expression: 'object.spec.containers.map(c, has(c.ports) && c.ports.exists(p, p.containerPort == 2380))'
    - {name: etcdIndex, expression: 'true in variables.hasPeerPort ? variables.hasPeerPort.indexOf(true) : 0'}
    - {name: etcd, expression: 'object.spec.containers[variables.etcdIndex]'}
    - name: getsInitContainer
      expression: >-
        (variables.getsDNSConfig || variables.address in variables.ownNameservers) &&
        {{- if not .Values.admissionPolicy.services }}
        true in variables.hasPeerPort &&
        {{- end }}
        size(object.spec.?initContainers.orValue([])) == 0
    {{- end }}
  # The values are plain maps, since Object{} in a list can make the request panic.
  mutations:
    {{- with .Values.admissionPolicy.initCommand }}
    # With an init container, the kubelet reports the pod's address before etcd starts.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.getsInitContainer ? [] :
          [JSONPatch{op: "add", path: "/spec/initContainers", value: [{
            "name": dyn("podptr-init"),
            "command": dyn({{ toJson . }})
          }]}] +
          (["image", "imagePullPolicy"] +
            (has(variables.etcd.resources) ? ["resources"] : []) +
            (has(variables.etcd.securityContext) ? ["securityContext"] : [])
          ).map(field, JSONPatch{op: "copy", from: "/spec/containers/" + string(variables.etcdIndex) + "/" + field, path: "/spec/initContainers/0/" + field})
    {{- end }}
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
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "podptr.clusterMetadata" (dict "root" . "suffix" "-dnsconfig") | nindent 2 }}
spec:
  policyName: {{ include "podptr.clusterName" . }}-dnsconfig
  # The address comes from podptr's Service. Without that Service, pods are left as they are.
  paramRef: {namespace: {{ quote .Release.Namespace }}, name: {{ include "podptr.name" . }}, parameterNotFoundAction: Allow}
{{- end }}
