global:
  scrape_interval: 15s

scrape_configs:
  - job_name: fenlei
    static_configs:
      - targets: [fenlei:8000]
