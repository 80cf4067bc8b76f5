apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: fenlei, newTag: gpu}
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: fenlei
      spec:
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: fenlei
                env:
                  # It refuses to start, and says why, if the GPU cannot be used.
                  - {name: FENLEI_DEVICE, value: cuda}
                resources:
                  limits: {nvidia.com/gpu: 1, memory: 4Gi}
