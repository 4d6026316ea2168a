groups:
  - name: shoal
    rules:
      - alert: ShoalDown
        expr: up{job="shoal"} == 0 or absent(up{job="shoal"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer. Its log says why it stopped.

      - alert: ShoalRestarting
        expr: changes(process_start_time_seconds{job="shoal"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: The daemon has restarted three times in half an hour.

      - alert: ShoalNotReady
        # A daemon that is ready only now and then is not working either.
        expr: avg_over_time(shoal_ready[3m]) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Edges do not flow from the source to the sink. /readyz gives the reason.

      - alert: ShoalRejectingRecords
        expr: shoal_trouble{cause="rejecting"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Most records are dead letters. Check source.fields and source.format.

      - alert: ShoalRetrying
        expr: |
          max without (cause) (shoal_trouble{cause="retrying"}) == 1
          or increase(shoal_recoveries_total[10m]) >= 5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The stream keeps going back to its checkpoint. The log gives the reason.

      - alert: ShoalWatermarkStuck
        expr: shoal_trouble{cause="stuck"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Edges wait, and no window closes. /readyz names the partition.

      - alert: ShoalStalled
        # A long window makes no snapshot for hours, but its waiting edges grow.
        expr: |
          sum without (topic, partition) (min_over_time(shoal_consumer_lag[10m])) > 0
          and increase(shoal_snapshots_total[10m]) == 0
          and changes(shoal_waiting_edges[10m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Records are waiting, and no edge is being read.

      - alert: ShoalFallingBehind
        # A backlog that shrinks, as after a first start, is no cause for alarm.
        expr: |
          sum without (topic, partition) (min_over_time(shoal_consumer_lag[5m])) > 1000
          and sum without (topic, partition) (deriv(shoal_consumer_lag[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Records arrive faster than they are read.

      - alert: ShoalCheckpointsFailing
        expr: increase(shoal_checkpoint_failures_total[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Checkpoints cannot be saved. Check the store's space and permissions.

      - alert: ShoalCheckpointStale
        expr: time() - (shoal_last_checkpoint_timestamp_seconds > 0) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No checkpoint holds the last 15 minutes of input. A restart would replay them.

      - alert: ShoalCheckpointDamaged
        # Most are found at start-up, before the first scrape, where increase() sees nothing.
        expr: |
          increase(shoal_checkpoint_fallbacks_total[1h]) > 0
          or (shoal_checkpoint_fallbacks_total > 0 and time() - process_start_time_seconds < 3600)
        labels: {severity: warning}
        annotations:
          summary: A checkpoint was damaged, and the one before it was used. Check the store.

      - alert: ShoalBadRecords
        expr: increase(shoal_bad_records_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Malformed records are arriving. The dead letters give each one's reason.

      - alert: ShoalLateEdges
        expr: rate(shoal_late_edges_total[15m]) > 0.05 * rate(shoal_edges_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of edges miss their window. Check the producers' order and clocks.

      - alert: ShoalEvictingNodes
        expr: increase(shoal_evicted_nodes_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Nodes are being dropped to keep within the memory budget.
