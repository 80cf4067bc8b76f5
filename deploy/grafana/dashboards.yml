apiVersion: 1
providers:
  - {name: fenlei, type: file, options: {path: /etc/grafana/dashboards}}
