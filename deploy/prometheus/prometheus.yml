global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fenlei
    authorization:
      credentials_file: /run/fenlei/api-key
    static_configs:
      - targets: [fenlei:8000]
    # The replicas, when that profile runs.
    dns_sd_configs:
      - {names: [replicas.fenlei.internal], type: A, port: 8000}
