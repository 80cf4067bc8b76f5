# For the Prometheus Operator. /metrics needs the key, which scrape annotations cannot carry.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fenlei
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: fenlei}
  # The alerts expect job="fenlei".
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: fenlei, key: api-key}
