# Run with: promtool test rules alerts_test.yml
# Each test names all the alerts that fire, so it also shows that no other does.
rule_files: [alerts.yml]
tests:
  - name: a failover, a reload under way and a busy queue raise nothing
    interval: 1m
    input_series:
      - {series: 'bobbin_rm_active{instance="a"}', values: 1x10 0x50}
      - {series: 'bobbin_rm_active{instance="b"}', values: 0x11 1x49}
      - {series: 'up{job="bobbin", instance="a"}', values: 1x10 0 0 1x48}
      - {series: 'bobbin_rm_state_writable{instance="a"}', values: 1x60}
      - {series: 'bobbin_rm_config_differs{instance="a"}', values: 0x5 1x9 0x45}
      - {series: 'bobbin_nodes{state="lost"}', values: 0x60}
      - {series: 'bobbin_nodes{state="running"}', values: 9x60}
      - {series: 'bobbin_node_up{node="n1"}', values: 1x60}
      - {series: 'bobbin_node_logs_waiting{node="n1"}', values: 20x60}
      - {series: 'bobbin_queue_oldest_wait_seconds{queue="root.etl"}', values: 0+60x14 30x45}
      - {series: 'bobbin_queue_wait_seconds_bucket{queue="root.etl", le="300"}', values: 0+19x60}
      - {series: 'bobbin_queue_wait_seconds_bucket{queue="root.etl", le="900"}', values: 0+20x60}
      - {series: 'bobbin_queue_wait_seconds_bucket{queue="root.etl", le="+Inf"}', values: 0+20x60}
      - {series: 'bobbin_state_commit_seconds_bucket{le="0.256"}', values: 0+99x60}
      - {series: 'bobbin_state_commit_seconds_bucket{le="1.024"}', values: 0+100x60}
      - {series: 'bobbin_state_commit_seconds_bucket{le="+Inf"}', values: 0+100x60}
      - {series: 'bobbin_certificate_expiry_timestamp_seconds{certificate="organisation"}', values: 2000000x60}
      - {series: 'bobbin_certificate_expiry_timestamp_seconds{certificate="daemon"}', values: 200000x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: etcd is full, and one ResourceManager is gone
    interval: 1m
    input_series:
      - {series: 'bobbin_rm_active{instance="a"}', values: 0x10}
      - {series: 'bobbin_rm_state_writable{instance="a"}', values: 0x10}
      - {series: 'up{job="bobbin", instance="b"}', values: 0x10}
      - {series: 'up{job="bobbin-nodes", instance="b"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="BobbinNoActiveResourceManager"}', value: 1}
          - {labels: '{alertname="BobbinResourceManagerDown"}', value: 1}
          - {labels: '{alertname="BobbinCannotStoreState"}', value: 1}

  - name: a slow store, a stale file and nodes in trouble
    interval: 1m
    input_series:
      - {series: bobbin_rm_active, values: 1x40}
      - {series: 'bobbin_state_commit_seconds_bucket{le="0.256"}', values: 0+10x40}
      - {series: 'bobbin_state_commit_seconds_bucket{le="1.024"}', values: 0+100x40}
      - {series: 'bobbin_state_commit_seconds_bucket{le="+Inf"}', values: 0+100x40}
      - {series: 'bobbin_rm_config_differs{instance="b"}', values: 1x40}
      - {series: 'bobbin_nodes{state="lost"}', values: 2x40}
      - {series: 'bobbin_node_up{node="n1"}', values: 0x40}
      - {series: 'bobbin_node_logs_waiting{node="n2"}', values: 500x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="BobbinSlowCommits"}', value: 1}
          - {labels: '{alertname="BobbinConfigDiffers"}', value: 1}
          - {labels: '{alertname="BobbinNodesOutOfService"}', value: 1}
          - {labels: '{alertname="BobbinNodeUnreachable"}', value: 1}
          - {labels: '{alertname="BobbinLogsNotKept"}', value: 1}
    alert_rule_test:
      - alertname: BobbinNodesOutOfService
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, state: lost}
            exp_annotations: {summary: "Nodes that are lost: 2. See `bobbin node list`."}

  - name: one queue gets nothing and another waits long, while certificates run out
    interval: 1m
    input_series:
      - {series: bobbin_rm_active, values: 1x40}
      - {series: 'bobbin_queue_oldest_wait_seconds{queue="root.a"}', values: 0+60x40}
      - {series: 'bobbin_queue_wait_seconds_bucket{queue="root.b", le="300"}', values: 0+1x40}
      - {series: 'bobbin_queue_wait_seconds_bucket{queue="root.b", le="900"}', values: 0+2x40}
      - {series: 'bobbin_queue_wait_seconds_bucket{queue="root.b", le="+Inf"}', values: 0+2x40}
      - {series: 'bobbin_certificate_expiry_timestamp_seconds{certificate="organisation"}', values: 1000000x40}
      - {series: 'bobbin_certificate_expiry_timestamp_seconds{certificate="daemon"}', values: 50000x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="BobbinQueueStarved"}', value: 1}
          - {labels: '{alertname="BobbinLongQueueWaits"}', value: 1}
          - {labels: '{alertname="BobbinCertificateExpiresSoon"}', value: 1}
          - {labels: '{alertname="BobbinCertificateExpiring"}', value: 1}
