# promtool test rules alerts.test.yml. In each case, all is well at first.
rule_files: [alerts.yml]

tests:
  - name: down
    interval: 1m
    input_series:
      - series: 'up{job="fenlei"}'
        values: 1x20 0x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="FenleiDown"}', value: 1}

  - name: slow
    interval: 1m
    input_series:
      - series: 'fenlei_request_duration_seconds_bucket{model="m",status="200",le="0.25"}'
        values: 0+100x20 2090+90x30
      - series: 'fenlei_request_duration_seconds_bucket{model="m",status="200",le="1.0"}'
        values: 0+100x51
      - series: 'fenlei_request_duration_seconds_bucket{model="m",status="200",le="+Inf"}'
        values: 0+100x51
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="FenleiSlow"}', value: 1}

  - name: refusals
    interval: 1m
    input_series:
      - series: 'fenlei_request_duration_seconds_count{status="200"}'
        values: 0+100x41
      - series: 'fenlei_request_duration_seconds_count{status="422"}'
        values: 0+50x41
      - series: 'fenlei_request_duration_seconds_count{status="429"}'
        values: 0x20 9+9x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="FenleiRefusing"}', value: 1}

  - name: a reload that fails for a minute, then for good
    interval: 1m
    input_series:
      - series: 'fenlei_model_load_failed{model="m",reason="damaged"}'
        values: 1 stale _x19 1x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="FenleiReloadFailed"}', value: 1}

  - name: a GPU dies, and the server restarts on the CPU
    interval: 1m
    input_series:
      - series: 'fenlei_engine_up{model="m",device="cuda"}'
        values: 1x20 0x4 stale
      - series: 'fenlei_model_info{model="m",device="cuda"}'
        values: 1x25 stale
      - series: 'fenlei_model_info{model="m",device="cpu"}'
        values: _x26 1x10
      - series: 'fenlei_model_info{model="other",device="cpu"}'
        values: 1x36
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 24m
        exp_samples:
          - {labels: '{alertname="FenleiEngineDead"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 32m
        exp_samples:
          - {labels: '{alertname="FenleiGpuLost"}', value: 1}

  - name: drift
    interval: 1m
    input_series:
      - series: 'fenlei_tokens_total{model="m",known="true"}'
        values: 0+900x301
      - series: 'fenlei_tokens_total{model="m",known="false"}'
        values: 0+20x200 4300+300x100
      - series: 'fenlei_score_count{model="m"}'
        values: 0+100x301
      - series: 'fenlei_score_sum{model="m"}'
        values: 0+90x200 18050+50x100
      - series: 'fenlei_escalated_total{model="m"}'
        values: 0+30x200 6070+70x100
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 200m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 260m
        exp_samples:
          - {labels: '{alertname="FenleiUnknownWords"}', value: 1}
          - {labels: '{alertname="FenleiEscalating"}', value: 1}
          - {labels: '{alertname="FenleiLowScores"}', value: 1}
