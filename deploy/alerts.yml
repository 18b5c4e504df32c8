# Prometheus alert rules. alerts_test.yml shows, for each, a fault that it fires for.
groups:
  - name: weirhouse
    rules:
      - alert: WeirhouseAbsent
        expr: absent(weirhouse_build_info)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: No host is being scraped. }
      # One host of several, which `absent` does not notice. The average also finds a host that comes
      # up for a moment between crashes. The second line picks out Weirhouse's targets, whatever their
      # job is called, so the alert ends a day after the host last answered.
      - alert: WeirhouseHostDown
        expr: >-
          avg_over_time(up[5m]) < 0.5
          and on (job, instance) last_over_time(weirhouse_build_info[1d])
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is down, or keeps crashing." }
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
        annotations: { summary: "{{ $labels.instance }} cannot refresh the file {{ $labels.file }} of stream {{ $labels.stream }}; `weirhouse doctor` says why." }
      - alert: WeirhouseLagging
        expr: max by (stream, view) (weirhouse_lag_seconds) > 300
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "View {{ $labels.view }} is over five minutes behind." }
      # Messages and rows are compared apart, since a message can hold many rows, or none. The window
      # is longer than `for`, so that a topic that is written in bursts can fire too.
      - alert: WeirhouseDeadLetters
        expr: >-
          sum by (stream, view) (rate(weirhouse_messages_rejected_total[15m]))
          > 0.01 * sum by (stream, view) (rate(weirhouse_messages_total[15m]))
          or
          sum by (stream, view) (rate(weirhouse_rows_rejected_total[15m]))
          > 0.01 * sum by (stream, view) (rate(weirhouse_rows_in_total[15m]))
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "View {{ $labels.view }} rejects over 1% of its input; see `weirhouse dead-letters list`." }
      # Each restart of another host counts about four, so a rolling restart can pass 12. The second
      # line and `for` ask that the rebalances also go on.
      - alert: WeirhouseRebalancing
        expr: >-
          increase(weirhouse_rebalances_total[15m]) > 12
          and increase(weirhouse_rebalances_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The group of stream {{ $labels.stream }} keeps rebalancing." }
