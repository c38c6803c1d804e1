# A release of podptr's chart, as a platform team would have it.
clusterDNS: 10.96.0.10
service: {clusterIP: 10.96.0.53}
tolerations: [{key: dedicated, operator: Exists}]
admissionPolicy: {enabled: true, apiVersion: v1beta1}
options: [exclude late]
