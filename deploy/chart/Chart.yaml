apiVersion: v2
name: podptr
description: A CoreDNS beside cluster DNS that has an etcd member's PTR record from the moment the member starts
type: application
version: 1.15.0-podptr.4
appVersion: v1.15.0-podptr.4
keywords: [coredns, dns, etcd]
