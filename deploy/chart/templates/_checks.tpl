{{/*
Refuses the values for which the schema could give no useful message. The running pods share the
ConfigMap, so a Corefile that cannot start would end them at their next restart. No pattern here
admits a brace, a quotation mark, a "#" or a line break, so a value cannot become Corefile syntax.
*/}}
{{- define "podptr.check" -}}
{{- $byte := "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])" -}}
{{- $ipv4 := printf `(%s\.){3}%[1]s` $byte -}}
{{- $ipv6 := printf "((%s:){7}%[1]s|(%[1]s(:%[1]s){0,6})?::(%[1]s(:%[1]s){0,6})?)" "[0-9a-fA-F]{1,4}" -}}
{{- $address := printf "^(%s|%s)$" $ipv4 $ipv6 -}}

{{- $clusterDNS := .Values.clusterDNS | default "" -}}
{{- if regexMatch $address $clusterDNS -}}
{{- include "podptr.checkClusterDNSHasPods" $clusterDNS -}}
{{- else if not $clusterDNS -}}
{{- include "podptr.checkNoZoneIsForwarded" . -}}
{{- else if ne $clusterDNS "none" -}}
{{- fail (printf "clusterDNS is %q. Leave it empty, unless cluster DNS is to forward a zone to podptr. In that case, set it to the address of cluster DNS, as in --set clusterDNS=10.96.0.10. That is the CLUSTER-IP of the Service with port 53 in \"kubectl get services -n kube-system\"." $clusterDNS) -}}
{{- end -}}
{{- with .Values.service.clusterIP -}}
{{- if not (regexMatch $address .) -}}
{{- fail (printf "service.clusterIP is %q: want a free address in the cluster's range for Services" .) -}}
{{- else if eq . $clusterDNS -}}
{{- fail (printf "service.clusterIP and clusterDNS are both %s, so podptr would ask itself: give it a free address" .) -}}
{{- end -}}
{{- end -}}

{{- $zone := printf `^(%s/(3[0-2]|[12]?[0-9])|%s/(12[0-8]|1[01][0-9]|[1-9]?[0-9])|(%s\.){0,4}in-addr\.arpa\.?|([0-9a-f]\.){0,32}ip6\.arpa\.?)$` $ipv4 $ipv6 $byte -}}
{{- range .Values.zones -}}
{{- if not (regexMatch $zone .) -}}
{{- fail (printf "zones has %q: want a CIDR such as 10.244.0.0/16, or a reverse zone such as 244.10.in-addr.arpa" .) -}}
{{- end -}}
{{- end -}}

{{- include "podptr.checkOptions" .Values.options -}}
{{- end -}}

{{/* A test holds this grammar against the plugin's. kubeconfig is left out, since the pods have no such file. */}}
{{- define "podptr.checkOptions" -}}
{{- $name := "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?" -}}
{{- $nameOrPattern := printf `(%s|[-a-z0-9]*(([*?]|\[\^?([a-z0-9](-[a-z0-9])?)+\])[-a-z0-9]*)+)` $name -}}
{{- $services := printf "( %s(/%[1]s)?)+" $nameOrPattern -}}
{{- $grammar := dict
  "wait" (dict "once" true "want" "DURATION, from 0 to 5s, such as 1500ms" "pattern" ` (0|([1-4]?[0-9]{1,3}|5000)ms|([0-4](\.[0-9]+)?|5)s)`)
  "ttl" (dict "once" true "want" "SECONDS, from 0 to 3600" "pattern" " ([12]?[0-9]{1,3}|3[0-5][0-9]{2}|3600)")
  "addresses" (dict "once" true "want" "published|all|none" "pattern" " (published|all|none)")
  "startup_timeout" (dict "once" true "want" "DURATION, such as 30s" "pattern" ` (0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)`)
  "alias" (dict "want" "svc|namespace|service NAMESPACE[/SERVICE]..." "pattern" (print " (svc|namespace|service)" $services))
  "namespaces" (dict "want" "NAMESPACE..." "pattern" (printf "( %s)+" $nameOrPattern))
  "exclude" (dict "want" "NAMESPACE[/SERVICE]..." "pattern" $services)
  "assume" (dict "want" "NAMESPACE[/SERVICE]..." "pattern" $services)
  "forwarders" (dict "want" "NAMESPACE..." "pattern" (printf "( %s)+" $name))
-}}
{{- $seen := dict -}}
{{- range . -}}
{{- $line := include "podptr.optionLine" . -}}
{{- $option := splitList " " $line | first -}}
{{- $rule := get $grammar $option -}}
{{- if not $rule -}}
{{- fail (printf "options has %q: want a line that begins with one of %s" . (keys $grammar | sortAlpha | join ", ")) -}}
{{- else if not (regexMatch (print "^" $option $rule.pattern "$") $line) -}}
{{- fail (printf "options has %q: want %s %s" . $option $rule.want) -}}
{{- else if and $rule.once (hasKey $seen $option) -}}
{{- fail (printf "options has %s twice" $option) -}}
{{- end -}}
{{- $_ := set $seen $option true -}}
{{- end -}}
{{- end -}}

{{/* An item of options, with one space between its words. */}}
{{- define "podptr.optionLine" -}}
{{ regexReplaceAll `[ \t]+` (trim .) " " }}
{{- end -}}
