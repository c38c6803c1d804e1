apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The certificate of make-certs.sh and the members' URLs name this namespace too.
namespace: etcd-example

resources:
  - etcd.yaml

secretGenerator:
  - name: etcd-tls
    type: kubernetes.io/tls
    files: [tls/ca.crt, tls/tls.crt, tls/tls.key]
