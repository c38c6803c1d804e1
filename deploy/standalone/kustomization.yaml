# podptr beside cluster DNS, for the forwarded route. For pods that name podptr in their dnsConfig, use ../direct.
# See "Beside cluster DNS" in docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: podptr

resources:
  - namespace.yaml
  - priority.yaml
  - rbac.yaml
  - deployment.yaml
  - service.yaml
  - networkpolicy.yaml

configMapGenerator:
  - name: podptr
    files: [Corefile]
    options:
      labels:
        app.kubernetes.io/name: podptr

images:
  - name: podptr
    # No image is published. Name the one that you pushed with "make push".
    newName: registry.example.org/podptr
    newTag: v1.15.0-podptr.4
