groups:
  - name: fenlei
    rules:
      - alert: FenleiDown
        expr: up{job="fenlei"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer, or Prometheus has the wrong key."

      - alert: FenleiSlow
        expr: |
          histogram_quantile(0.99, sum by (le, model) (
            rate(fenlei_request_duration_seconds_bucket{status="200"}[5m]))) > 0.25
        for: 10m
        annotations:
          summary: "One request in a hundred to {{ $labels.model }} takes over 250 ms."

      - alert: FenleiRefusing
        expr: |
          sum(rate(fenlei_request_duration_seconds_count{status=~"429|5.."}[5m]))
            / sum(rate(fenlei_request_duration_seconds_count[5m])) > 0.01
        for: 5m
        annotations:
          summary: Over 1% of requests are refused or fail. Add replicas, or read the log.

      - alert: FenleiReloadFailed
        expr: max by (model, reason) (fenlei_model_load_failed) == 1
        for: 2m
        annotations:
          summary: "{{ $labels.model }} cannot be loaded ({{ $labels.reason }}). /models says why."

      - alert: FenleiEngineDead
        expr: max by (instance, device) (1 - fenlei_engine_up) == 1
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} can no longer run models on {{ $labels.device }}."

      - alert: FenleiGpuLost
        expr: |
          max by (model) (fenlei_model_info{device="cpu"})
            and max by (model) (max_over_time(fenlei_model_info{device="cuda"}[1d]))
        for: 2m
        annotations:
          summary: "{{ $labels.model }} was on a GPU within a day, and is now on a CPU."

      # Drift: the last hour against the day before, if the hour had enough traffic to tell.
      - alert: FenleiUnknownWords
        expr: |
          sum by (model) (rate(fenlei_tokens_total{known="false"}[1h]))
            / sum by (model) (rate(fenlei_tokens_total[1h]))
          > 0.05 + sum by (model) (rate(fenlei_tokens_total{known="false"}[1d] offset 1h))
            / sum by (model) (rate(fenlei_tokens_total[1d] offset 1h))
          and sum by (model) (increase(fenlei_tokens_total[1h])) > 2000
        for: 15m
        annotations:
          summary: "Texts for {{ $labels.model }} have more unknown words than before."

      - alert: FenleiEscalating
        expr: |
          sum by (model) (rate(fenlei_escalated_total[1h]))
            / sum by (model) (rate(fenlei_score_count[1h]))
          > 0.15 + sum by (model) (rate(fenlei_escalated_total[1d] offset 1h))
            / sum by (model) (rate(fenlei_score_count[1d] offset 1h))
          and sum by (model) (increase(fenlei_score_count[1h])) > 200
        for: 15m
        annotations:
          summary: "{{ $labels.model }} sends more texts to its transformer, so each one costs more."

      - alert: FenleiLowScores
        expr: |
          sum by (model) (rate(fenlei_score_sum[1h])) / sum by (model) (rate(fenlei_score_count[1h]))
          < -0.1 + sum by (model) (rate(fenlei_score_sum[1d] offset 1h))
            / sum by (model) (rate(fenlei_score_count[1d] offset 1h))
          and sum by (model) (increase(fenlei_score_count[1h])) > 200
        for: 15m
        annotations:
          summary: "{{ $labels.model }} is less sure of its answers than before."
