# promtool test rules deploy/prometheus/alerts.test.yml
# In each case instance "bad" has the fault, and instance "good" comes close to it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy hour raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="shoal", instance="good"}', values: 1x60}
      - {series: 'shoal_ready{instance="good"}', values: 1x60}
      - {series: 'shoal_edges_total{instance="good"}', values: 0+100x60}
      - {series: 'shoal_late_edges_total{instance="good"}', values: 0x60}
      - {series: 'shoal_last_checkpoint_timestamp_seconds{instance="good"}', values: 0+60x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}

  - name: ShoalDown
    interval: 1m
    input_series:
      - {series: 'up{job="shoal", instance="bad"}', values: 1x5 0x5}
      - {series: 'up{job="shoal", instance="good"}', values: 1x8 0 0}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalDown", alertstate="firing", instance!=""})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalRestarting
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="shoal", instance="bad"}', values: 1 2 3 4x7}
      - {series: 'process_start_time_seconds{job="shoal", instance="good"}', values: 1 2 3x8}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalRestarting", alertstate="firing", instance!=""})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalNotReady
    interval: 1m
    input_series:
      - {series: 'shoal_ready{instance="bad"}', values: 1 0x9}
      - {series: 'shoal_ready{instance="good"}', values: 1x7 0x2}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalNotReady", alertstate="firing", instance!=""})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalStalled
    interval: 1m
    input_series:
      - {series: 'shoal_consumer_lag{instance="bad", topic="a", partition="0"}', values: 5x20}
      - {series: 'shoal_snapshots_total{instance="bad"}', values: 9x20}
      - {series: 'shoal_waiting_edges{instance="bad"}', values: 7x20}
      - {series: 'shoal_consumer_lag{instance="good", topic="a", partition="0"}', values: 5x20}
      - {series: 'shoal_snapshots_total{instance="good"}', values: 9x20}
      - {series: 'shoal_waiting_edges{instance="good"}', values: 0+7x20}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalStalled", alertstate="firing", instance!=""})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalFallingBehind
    interval: 1m
    input_series:
      - {series: 'shoal_consumer_lag{instance="bad", topic="a", partition="0"}', values: 0+200x30}
      - {series: 'shoal_consumer_lag{instance="bad", topic="b", partition="0"}', values: 0x30}
      - {series: 'shoal_consumer_lag{instance="good", topic="a", partition="0"}', values: 900000-200x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalFallingBehind", alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalCheckpointsFailing
    interval: 1m
    input_series:
      - {series: 'shoal_checkpoint_failures_total{instance="bad"}', values: 0+2x10}
      - {series: 'shoal_checkpoint_failures_total{instance="good"}', values: 0x7 1x2}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalCheckpointsFailing", alertstate="firing", instance!=""})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalCheckpointStale
    interval: 1m
    input_series:
      - {series: 'shoal_last_checkpoint_timestamp_seconds{instance="bad"}', values: 60x30}
      - {series: 'shoal_last_checkpoint_timestamp_seconds{instance="good"}', values: 0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalCheckpointStale", alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalCheckpointDamaged
    interval: 1m
    input_series:
      - {series: 'shoal_checkpoint_fallbacks_total{instance="bad"}', values: 1x10}
      - {series: 'process_start_time_seconds{instance="bad"}', values: 0x10}
      - {series: 'shoal_checkpoint_fallbacks_total{instance="good"}', values: 1x10}
      - {series: 'process_start_time_seconds{instance="good"}', values: -7200x10}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalCheckpointDamaged", alertstate="firing", instance!=""})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalBadRecords
    interval: 1m
    input_series:
      - {series: 'shoal_bad_records_total{instance="bad"}', values: 0x15 1x4}
      - {series: 'shoal_bad_records_total{instance="good"}', values: 0 3x19}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalBadRecords", alertstate="firing", instance!=""})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalLateEdges
    interval: 1m
    input_series:
      - {series: 'shoal_edges_total{instance="bad"}', values: 0+100x30}
      - {series: 'shoal_late_edges_total{instance="bad"}', values: 0+6x30}
      - {series: 'shoal_edges_total{instance="good"}', values: 0+100x30}
      - {series: 'shoal_late_edges_total{instance="good"}', values: 0+4x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalLateEdges", alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalEvictingNodes
    interval: 1m
    input_series:
      - {series: 'shoal_evicted_nodes_total{instance="bad"}', values: 0+1x40}
      - {series: 'shoal_evicted_nodes_total{instance="good"}', values: 0 5x39}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalEvictingNodes", alertstate="firing", instance!=""})
        eval_time: 40m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalRejectingRecords
    interval: 1m
    input_series:
      - {series: 'shoal_trouble{instance="bad", cause="rejecting"}', values: 0x4 1x5}
      - {series: 'shoal_trouble{instance="good", cause="rejecting"}', values: 0x8 1 1}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalRejectingRecords", alertstate="firing", instance!=""})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalRetrying
    interval: 1m
    input_series:
      - {series: 'shoal_trouble{instance="bad", cause="retrying"}', values: 0x4 1x5}
      - {series: 'shoal_trouble{instance="good", cause="retrying"}', values: 0x8 1 1}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalRetrying", alertstate="firing", instance!=""})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: recoveries that are over between scrapes
    interval: 1m
    input_series:
      - {series: 'shoal_recoveries_total{instance="bad"}', values: 0+1x15}
      - {series: 'shoal_recoveries_total{instance="good"}', values: 0x7 2x7}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalRetrying", alertstate="firing", instance!=""})
        eval_time: 15m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: ShoalWatermarkStuck
    interval: 1m
    input_series:
      - {series: 'shoal_trouble{instance="bad", cause="stuck"}', values: 0x4 1x5}
      - {series: 'shoal_trouble{instance="good", cause="stuck"}', values: 0x8 1 1}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShoalWatermarkStuck", alertstate="firing", instance!=""})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - name: a job that is not scraped at all is down
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ShoalDown"}', value: 1}]
