apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, around.yaml]
labels:
  - pairs: {app.kubernetes.io/name: fenlei}
    includeSelectors: true
