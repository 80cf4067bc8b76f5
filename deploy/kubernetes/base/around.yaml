apiVersion: v1
kind: Service
metadata:
  name: fenlei
spec:
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fenlei-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: fenlei
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: fenlei}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fenlei
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: fenlei}
