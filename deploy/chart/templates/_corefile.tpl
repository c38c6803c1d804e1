{{/* The commands know an unedited standalone by this text, so a change here needs one in their upgrade. */}}
{{- define "podptr.corefile" -}}
# podptr's options go here.
(podptr) {
    podptr {{ .Values.clusterDomain }}{{ range .Values.zones }} {{ . }}{{ end }}
    {{- with .Values.options }} {
        {{- range . }}
        {{ include "podptr.optionLine" . }}
        {{- end }}
    }
    {{- end }}
}

{{ if eq (toString .Values.clusterDNS) "none" -}}
.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    prometheus :9153
    import podptr
    kubernetes {{ .Values.clusterDomain }} in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }
    # The node's resolvers, which know nothing of cluster DNS's stub domains, hosts and rewrite.
    forward . /etc/resolv.conf {
        max_concurrent 1000
    }
    cache 30 {
        disable success {{ .Values.clusterDomain }}
        disable denial {{ .Values.clusterDomain }}
    }
    loop
    reload
    loadbalance
}
{{- else -}}
# A forwarder's reverse query may have come from cluster DNS, so it must not go back there.
in-addr.arpa:53 ip6.arpa:53 {
    metadata
    view forwarders {
        expr metadata('podptr/forwarder') != 'false'
    }
    errors
    ready
    prometheus :9153
    import podptr
    kubernetes {{ .Values.clusterDomain }} in-addr.arpa ip6.arpa {
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }
    forward . /etc/resolv.conf {
        max_concurrent 1000
    }
    cache 30
}

# Any other query that is not about a member gets the answer of cluster DNS.
# Where that has no pods, as under GKE's Cloud DNS, the node's resolvers have the answers.
.:53 {
    errors
    health {
        lameduck 5s
    }
    prometheus :9153
    import podptr
    forward . {{ .Values.clusterDNS }} /etc/resolv.conf {
        policy sequential
        max_concurrent 1000
    }
    loop
    reload
}
{{- end -}}
{{- end -}}
