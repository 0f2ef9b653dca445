groups:
  - name: tael
    rules:
      - alert: TaelReplicaDown
        # Any target that has lately been a replica, whatever its job is called.
        expr: up == 0 and on (job, instance) present_over_time(tael_connections[1d])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Keep its volume until its log has been shipped."

      - alert: TaelNeedsRestart
        expr: tael_live == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost its GPU. Restart it, and see what nvidia-smi says."

      - alert: TaelLogFailing
        expr: tael_log_failing == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot record, so it refuses decisions. Is its disk full?"

      - alert: TaelShippingBehind
        expr: tael_log_shipping_lag_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sink }} lacks over five minutes of the log of {{ $labels.instance }}. Keep its volume."

      - alert: TaelSourceCutOff
        expr: tael_source_cut_off == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} keeps failing, so the decisions of {{ $labels.instance }} go without it."

      - alert: TaelKafkaStalled
        expr: tael_kafka_stalled == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no messages from Kafka. Its log says what they wait for."

      - alert: TaelWindowsIncomplete
        expr: sum by (job, decision, feature) (rate(tael_decision_notes_total{note=~"incomplete|lost"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The window {{ $labels.feature }} of {{ $labels.decision }} lacks events, and may count too few. Backfill it."

      - alert: TaelRedisFailing
        expr: sum by (job) (rate(tael_redis_failures_total[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Calls to Redis are failing, so decisions are refused or fall back.

      - alert: TaelDecisionsFallingBack
        expr: |
          sum by (job, decision) (rate(tael_decision_fallbacks_total[5m]))
            > 0.01 * sum by (job, decision) (rate(tael_decision_seconds_count[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the requests for {{ $labels.decision }} fall back or are refused."

      - alert: TaelVersionsDiffer
        expr: |
          count by (job, decision) (
            count by (job, decision, version) (tael_decision_version_share{role="live"})
          ) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Replicas answer {{ $labels.decision }} with different live versions."

      - alert: TaelTenantMissingGoal
        expr: |
          sum by (job, tenant, tier) (rate(tael_tenant_requests_total{outcome=~"late|refused"}[5m]))
            > 0.01 * sum by (job, tenant, tier) (rate(tael_tenant_requests_total{outcome!="over_quota"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the requests of {{ $labels.tenant }} are late or refused."

      - alert: TaelQueueDeep
        expr: avg_over_time(tael_queue_depth[5m]) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests are piling up on {{ $labels.instance }}. Add replicas, or find what is slow."

      - alert: TaelModelFailing
        expr: sum by (job, model) (rate(nv_inference_request_failure{reason="BACKEND"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} fails requests that were in order."
