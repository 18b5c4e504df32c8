groups:
  - name: weirhouse
    rules:
      - alert: WeirhouseAbsent
        expr: absent(weirhouse_build_info)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: No host is being scraped. }
      - alert: WeirhouseViewStuck
        expr: max by (stream, view) (weirhouse_view_state{state=~"held|waiting"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "View {{ $labels.view }} is stuck; `weirhouse doctor` says why." }
      - alert: WeirhouseRetentionNear
        expr: sum by (stream, view) (weirhouse_retention_risk_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "Retention is overtaking view {{ $labels.view }}." }
      - alert: WeirhouseNotReady
        expr: weirhouse_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot reach Kafka, or makes no progress; /readyz says why." }
      - alert: WeirhouseLagUnknown
        expr: max by (stream, view) (weirhouse_lag_unknown) == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The lag of view {{ $labels.view }} is unknown; a broker or a partition's leader is away." }
      - alert: WeirhouseReloadRefused
        expr: weirhouse_reload_refused == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} refused a reload and runs its old config; `weirhouse doctor` says why." }
      - alert: WeirhouseStaleReferenceData
        expr: weirhouse_file_refresh_failing == 1
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot refresh the file {{ $labels.file }}; `weirhouse doctor` says why." }
      - alert: WeirhouseLagging
        expr: max by (stream, view) (weirhouse_lag_seconds) > 300
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "View {{ $labels.view }} is over five minutes behind." }
      - alert: WeirhouseDeadLetters
        expr: >-
          sum by (stream, view) (rate(weirhouse_messages_rejected_total[5m]) + rate(weirhouse_rows_rejected_total[5m]))
          > 0.01 * sum by (stream, view) (rate(weirhouse_messages_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "View {{ $labels.view }} rejects over 1% of its input; see `weirhouse dead-letters list`." }
      - alert: WeirhouseRebalancing
        expr: increase(weirhouse_rebalances_total[15m]) > 12
        labels: { severity: warning }
        annotations: { summary: "The group of stream {{ $labels.stream }} keeps rebalancing." }
