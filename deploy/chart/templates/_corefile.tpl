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

{{ if not .Values.clusterDNS -}}
# Forward no zone from cluster DNS to this server: it would send the queries back.
.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    prometheus :9153
    import podptr
    # The pods have dnsPolicy ClusterFirst, so this is the server that any pod on the node asks.
    forward . /etc/resolv.conf {
        # No health check: its query fails whenever cluster DNS's own upstream is silent.
        max_fails 0
        max_concurrent 1000
    }
    reload
}
{{- else if eq .Values.clusterDNS "none" -}}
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
.:53 {
    errors
    health {
        lameduck 5s
    }
    # Not beside the kubernetes plugin, which is never ready without the API server.
    ready
    prometheus :9153
    import podptr
    # Add no second upstream: the node's resolvers would answer NXDOMAIN for every cluster name.
    forward . {{ .Values.clusterDNS }} {
        # No health check: its query fails whenever cluster DNS's own upstream is silent.
        max_fails 0
        max_concurrent 1000
    }
    loop
    reload
}
{{- end -}}
{{- end -}}
