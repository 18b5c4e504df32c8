# Tests of alerts.yml. Run them with `promtool test rules deploy/alerts_test.yml`.
#
# The series are written after what a real host serves during such faults, drawn out to minutes.
# Prometheus adds `job`, `instance` and `up`.
#
# There is one sample a minute, from minute 0. `0x4` is five zeros, and `60+60x2` is 60 120 180.
# `stale` is where a series vanishes, as on a failed scrape, and `_` is a minute with no sample.
# A run of NaN is written `NaN+0x20`, since promtool 2.42 cannot read `NaNx20`.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the only host dies
    interval: 1m
    input_series:
      - series: up{job="weirhouse", instance="a:9712"}
        values: 1x4 0x15
      - series: weirhouse_build_info{job="weirhouse", instance="a:9712", version="0.1.0"}
        values: 1x4 stale
    alert_rule_test:
      - { eval_time: 9m, alertname: WeirhouseAbsent, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "No host is being scraped."

  - name: the only host is away for two minutes
    interval: 1m
    input_series:
      - series: up{job="weirhouse", instance="a:9712"}
        values: 1x4 0 0 1x15
      - series: weirhouse_build_info{job="weirhouse", instance="a:9712", version="0.1.0"}
        values: 1x4 stale _ 1x15
    alert_rule_test:
      - { eval_time: 6m, alertname: WeirhouseAbsent, exp_alerts: [] }
      - { eval_time: 10m, alertname: WeirhouseAbsent, exp_alerts: [] }
      - { eval_time: 10m, alertname: WeirhouseHostDown, exp_alerts: [] }
      - { eval_time: 13m, alertname: WeirhouseHostDown, exp_alerts: [] }

  - name: one host of two dies
    interval: 1m
    input_series:
      - series: up{job="weirhouse", instance="a:9712"}
        values: 1x20
      - series: weirhouse_build_info{job="weirhouse", instance="a:9712", version="0.1.0"}
        values: 1x20
      - series: up{job="weirhouse", instance="b:9712"}
        values: 1x4 0x15
      - series: weirhouse_build_info{job="weirhouse", instance="b:9712", version="0.1.0"}
        values: 1x4 stale
    alert_rule_test:
      - { eval_time: 11m, alertname: WeirhouseHostDown, exp_alerts: [] }
      - eval_time: 13m
        alertname: WeirhouseHostDown
        exp_alerts:
          - exp_labels: { severity: warning, job: weirhouse, instance: "b:9712" }
            exp_annotations:
              summary: "b:9712 is down, or keeps crashing."
      - { eval_time: 13m, alertname: WeirhouseAbsent, exp_alerts: [] }

  - name: one host of two keeps crashing, and answers every fifth scrape
    interval: 1m
    input_series:
      - series: up{job="weirhouse", instance="a:9712"}
        values: 1x20
      - series: weirhouse_build_info{job="weirhouse", instance="a:9712", version="0.1.0"}
        values: 1x20
      - series: up{job="weirhouse", instance="b:9712"}
        values: 1x4 0x3 1 0x3 1 0x3
      - series: weirhouse_build_info{job="weirhouse", instance="b:9712", version="0.1.0"}
        values: 1x4 stale _x3 1 stale _x3 1 stale
    alert_rule_test:
      - { eval_time: 11m, alertname: WeirhouseHostDown, exp_alerts: [] }
      - eval_time: 13m
        alertname: WeirhouseHostDown
        exp_alerts:
          - exp_labels: { severity: warning, job: weirhouse, instance: "b:9712" }
            exp_annotations:
              summary: "b:9712 is down, or keeps crashing."

  # Targets that are found in Kubernetes often share one job.
  - name: one host of two is taken out of service, and another program is down
    interval: 1m
    input_series:
      - series: up{job="weirhouse", instance="a:9712"}
        values: 1x20
      - series: weirhouse_build_info{job="weirhouse", instance="a:9712", version="0.1.0"}
        values: 1x20
      - series: up{job="weirhouse", instance="b:9712"}
        values: 1x4 0 stale
      - series: weirhouse_build_info{job="weirhouse", instance="b:9712", version="0.1.0"}
        values: 1x4 stale
      - series: up{job="weirhouse", instance="other:9100"}
        values: 0x20
    alert_rule_test:
      - { eval_time: 10m, alertname: WeirhouseHostDown, exp_alerts: [] }
      - { eval_time: 11m, alertname: WeirhouseHostDown, exp_alerts: [] }
      - { eval_time: 13m, alertname: WeirhouseHostDown, exp_alerts: [] }
      - { eval_time: 20m, alertname: WeirhouseHostDown, exp_alerts: [] }

  # The host stops being ready only once the lag has grown for `admin.stall`.
  - name: a view's table is renamed
    interval: 1m
    input_series:
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="running"}
        values: 1x4 0x20
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="held"}
        values: 0x4 1x20
      - series: weirhouse_lag_seconds{job="weirhouse", instance="a:9712", stream="web", view="hits", topic="web", partition="0"}
        values: 1x4 30+60x20
      - series: weirhouse_ready{job="weirhouse", instance="a:9712"}
        values: 1x5 0x19
    alert_rule_test:
      - { eval_time: 9m, alertname: WeirhouseViewStuck, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseViewStuck
        exp_alerts:
          - exp_labels: { severity: critical, stream: web, view: hits }
            exp_annotations:
              summary: "View hits is stuck; `weirhouse doctor` says why."
      - { eval_time: 10m, alertname: WeirhouseNotReady, exp_alerts: [] }
      - eval_time: 11m
        alertname: WeirhouseNotReady
        exp_alerts:
          - exp_labels: { severity: warning, job: weirhouse, instance: "a:9712" }
            exp_annotations:
              summary: "a:9712 cannot reach Kafka, or makes no progress; /readyz says why."
      - { eval_time: 19m, alertname: WeirhouseLagging, exp_alerts: [] }
      - eval_time: 20m
        alertname: WeirhouseLagging
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "View hits is over five minutes behind."

  - name: ClickHouse does not answer one host of two
    interval: 1m
    input_series:
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="running"}
        values: 1x4 0x10
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="waiting"}
        values: 0x4 1x10
      - series: weirhouse_view_state{job="weirhouse", instance="b:9712", stream="web", view="hits", state="running"}
        values: 1x15
      - series: weirhouse_view_state{job="weirhouse", instance="b:9712", stream="web", view="hits", state="waiting"}
        values: 0x15
    alert_rule_test:
      - { eval_time: 9m, alertname: WeirhouseViewStuck, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseViewStuck
        exp_alerts:
          - exp_labels: { severity: critical, stream: web, view: hits }
            exp_annotations:
              summary: "View hits is stuck; `weirhouse doctor` says why."

  - name: a view goes back and forth between held and waiting
    interval: 1m
    input_series:
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="held"}
        values: 0x4 1 0 1 0 1 0
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="waiting"}
        values: 0x4 0 1 0 1 0 1
    alert_rule_test:
      - { eval_time: 9m, alertname: WeirhouseViewStuck, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseViewStuck
        exp_alerts:
          - exp_labels: { severity: critical, stream: web, view: hits }
            exp_annotations:
              summary: "View hits is stuck; `weirhouse doctor` says why."

  - name: ClickHouse is away for four minutes
    interval: 1m
    input_series:
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="running"}
        values: 1x4 0x3 1x15
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="waiting"}
        values: 0x4 1x3 0x15
      - series: weirhouse_lag_seconds{job="weirhouse", instance="a:9712", stream="web", view="hits", topic="web", partition="0"}
        values: 1x4 30+60x3 1x15
      - series: weirhouse_ready{job="weirhouse", instance="a:9712"}
        values: 1x5 0x2 1x15
    alert_rule_test:
      - { eval_time: 8m, alertname: WeirhouseViewStuck, exp_alerts: [] }
      - { eval_time: 10m, alertname: WeirhouseViewStuck, exp_alerts: [] }
      - { eval_time: 8m, alertname: WeirhouseNotReady, exp_alerts: [] }
      - { eval_time: 11m, alertname: WeirhouseNotReady, exp_alerts: [] }
      - { eval_time: 8m, alertname: WeirhouseLagging, exp_alerts: [] }
      - { eval_time: 20m, alertname: WeirhouseLagging, exp_alerts: [] }

  # A paused view is not stuck, but it does fall behind. The risk begins at half of the retention.
  - name: a view is left paused on a topic that keeps an hour
    interval: 1m
    input_series:
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="running"}
        values: 1x4 0x35
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="paused"}
        values: 0x4 1x35
      - series: weirhouse_lag_seconds{job="weirhouse", instance="a:9712", stream="web", view="hits", topic="web", partition="0"}
        values: 1x4 30+60x35
      - series: weirhouse_retention_risk_partitions{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x34 1x5
      - series: weirhouse_ready{job="weirhouse", instance="a:9712"}
        values: 1x40
    alert_rule_test:
      - { eval_time: 36m, alertname: WeirhouseViewStuck, exp_alerts: [] }
      - { eval_time: 36m, alertname: WeirhouseNotReady, exp_alerts: [] }
      - { eval_time: 19m, alertname: WeirhouseLagging, exp_alerts: [] }
      - eval_time: 20m
        alertname: WeirhouseLagging
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "View hits is over five minutes behind."
      - { eval_time: 35m, alertname: WeirhouseRetentionNear, exp_alerts: [] }
      - eval_time: 36m
        alertname: WeirhouseRetentionNear
        exp_alerts:
          - exp_labels: { severity: critical, stream: web, view: hits }
            exp_annotations:
              summary: "Retention is overtaking view hits."

  - name: retention has passed the cursor on one host of two
    interval: 1m
    input_series:
      - series: weirhouse_retention_risk_partitions{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x10
      - series: weirhouse_retention_risk_partitions{job="weirhouse", instance="b:9712", stream="web", view="hits"}
        values: 0x4 1x5
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirhouseRetentionNear, exp_alerts: [] }
      - eval_time: 6m
        alertname: WeirhouseRetentionNear
        exp_alerts:
          - exp_labels: { severity: critical, stream: web, view: hits }
            exp_annotations:
              summary: "Retention is overtaking view hits."

  - name: a view is near retention for a moment, and catches up
    interval: 1m
    input_series:
      - series: weirhouse_retention_risk_partitions{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x4 1 0x4
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirhouseRetentionNear, exp_alerts: [] }
      - { eval_time: 6m, alertname: WeirhouseRetentionNear, exp_alerts: [] }

  # The lag is NaN, so it is for the other alerts to fire.
  - name: Kafka stops answering while a view has nothing left to store
    interval: 1m
    input_series:
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="running"}
        values: 1x4 0x20
      - series: weirhouse_view_state{job="weirhouse", instance="a:9712", stream="web", view="hits", state="waiting"}
        values: 0x4 1x20
      - series: weirhouse_lag_unknown{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x4 1x20
      - series: weirhouse_lag_seconds{job="weirhouse", instance="a:9712", stream="web", view="hits", topic="web", partition="0"}
        values: 0x4 NaN+0x20
      - series: weirhouse_ready{job="weirhouse", instance="a:9712"}
        values: 1x4 0x20
    alert_rule_test:
      - { eval_time: 9m, alertname: WeirhouseLagUnknown, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseLagUnknown
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "The lag of view hits is unknown; a broker or a partition's leader is away."
      - { eval_time: 9m, alertname: WeirhouseNotReady, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseNotReady
        exp_alerts:
          - exp_labels: { severity: warning, job: weirhouse, instance: "a:9712" }
            exp_annotations:
              summary: "a:9712 cannot reach Kafka, or makes no progress; /readyz says why."
      - { eval_time: 9m, alertname: WeirhouseViewStuck, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseViewStuck
        exp_alerts:
          - exp_labels: { severity: critical, stream: web, view: hits }
            exp_annotations:
              summary: "View hits is stuck; `weirhouse doctor` says why."
      - { eval_time: 25m, alertname: WeirhouseLagging, exp_alerts: [] }

  # Until it is in its group, a host is not ready, and its views wait with an unknown lag.
  - name: a second host starts, and stands by
    interval: 1m
    input_series:
      - series: weirhouse_lag_unknown{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x15
      - series: weirhouse_ready{job="weirhouse", instance="a:9712"}
        values: 1x15
      - series: weirhouse_lag_unknown{job="weirhouse", instance="b:9712", stream="web", view="hits"}
        values: _x5 1 0x9
      - series: weirhouse_ready{job="weirhouse", instance="b:9712"}
        values: _x5 0 1x9
      - series: weirhouse_view_state{job="weirhouse", instance="b:9712", stream="web", view="hits", state="waiting"}
        values: _x5 1 0x9
    alert_rule_test:
      - { eval_time: 5m, alertname: WeirhouseLagUnknown, exp_alerts: [] }
      - { eval_time: 10m, alertname: WeirhouseLagUnknown, exp_alerts: [] }
      - { eval_time: 5m, alertname: WeirhouseNotReady, exp_alerts: [] }
      - { eval_time: 10m, alertname: WeirhouseNotReady, exp_alerts: [] }
      - { eval_time: 5m, alertname: WeirhouseViewStuck, exp_alerts: [] }
      - { eval_time: 10m, alertname: WeirhouseViewStuck, exp_alerts: [] }

  # The NaN must not hide the lag that is known.
  - name: one partition is behind, and the lag of another is unknown
    interval: 1m
    input_series:
      - series: weirhouse_lag_seconds{job="weirhouse", instance="a:9712", stream="web", view="hits", topic="web", partition="0"}
        values: 0x4 NaN+0x20
      - series: weirhouse_lag_seconds{job="weirhouse", instance="b:9712", stream="web", view="hits", topic="web", partition="1"}
        values: 1x4 30+60x20
      - series: weirhouse_lag_unknown{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x4 1x20
      - series: weirhouse_lag_unknown{job="weirhouse", instance="b:9712", stream="web", view="hits"}
        values: 0x25
    alert_rule_test:
      - { eval_time: 19m, alertname: WeirhouseLagging, exp_alerts: [] }
      - eval_time: 20m
        alertname: WeirhouseLagging
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "View hits is over five minutes behind."
      - { eval_time: 9m, alertname: WeirhouseLagUnknown, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseLagUnknown
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "The lag of view hits is unknown; a broker or a partition's leader is away."

  - name: a partition that is behind moves to another host
    interval: 1m
    input_series:
      - series: weirhouse_lag_seconds{job="weirhouse", instance="a:9712", stream="web", view="hits", topic="web", partition="0"}
        values: 1x4 30+60x9 stale
      - series: weirhouse_lag_seconds{job="weirhouse", instance="b:9712", stream="web", view="hits", topic="web", partition="0"}
        values: _x15 630+60x5
    alert_rule_test:
      - { eval_time: 19m, alertname: WeirhouseLagging, exp_alerts: [] }
      - eval_time: 20m
        alertname: WeirhouseLagging
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "View hits is over five minutes behind."

  - name: a view reads old messages, and catches up within ten minutes
    interval: 1m
    input_series:
      - series: weirhouse_lag_seconds{job="weirhouse", instance="a:9712", stream="web", view="hits", topic="web", partition="0"}
        values: 1x4 3600-400x8 1x10
    alert_rule_test:
      - { eval_time: 13m, alertname: WeirhouseLagging, exp_alerts: [] }
      - { eval_time: 15m, alertname: WeirhouseLagging, exp_alerts: [] }

  - name: a view stays just under five minutes behind
    interval: 1m
    input_series:
      - series: weirhouse_lag_seconds{job="weirhouse", instance="a:9712", stream="web", view="hits", topic="web", partition="0"}
        values: 290x20
    alert_rule_test:
      - { eval_time: 20m, alertname: WeirhouseLagging, exp_alerts: [] }

  - name: a config with a mistake is reloaded
    interval: 1m
    input_series:
      - series: weirhouse_reload_refused{job="weirhouse", instance="a:9712"}
        values: 0x4 1x10
    alert_rule_test:
      - { eval_time: 9m, alertname: WeirhouseReloadRefused, exp_alerts: [] }
      - eval_time: 10m
        alertname: WeirhouseReloadRefused
        exp_alerts:
          - exp_labels: { severity: warning, job: weirhouse, instance: "a:9712" }
            exp_annotations:
              summary: "a:9712 refused a reload and runs its old config; `weirhouse doctor` says why."

  - name: a config with a mistake is fixed and reloaded again
    interval: 1m
    input_series:
      - series: weirhouse_reload_refused{job="weirhouse", instance="a:9712"}
        values: 0x4 1x3 0x5
    alert_rule_test:
      - { eval_time: 8m, alertname: WeirhouseReloadRefused, exp_alerts: [] }
      - { eval_time: 10m, alertname: WeirhouseReloadRefused, exp_alerts: [] }

  - name: a lookup's file is replaced by one that lacks its key column
    interval: 1m
    input_series:
      - series: weirhouse_file_refresh_failing{job="weirhouse", instance="a:9712", stream="web", file="table", id="f26894cb12025985"}
        values: 0x4 1x20
    alert_rule_test:
      - { eval_time: 19m, alertname: WeirhouseStaleReferenceData, exp_alerts: [] }
      - eval_time: 20m
        alertname: WeirhouseStaleReferenceData
        exp_alerts:
          - exp_labels: { severity: warning, job: weirhouse, instance: "a:9712", stream: web, file: table, id: f26894cb12025985 }
            exp_annotations:
              summary: "a:9712 cannot refresh the file table of stream web; `weirhouse doctor` says why."

  - name: a lookup's file is broken, and fixed within a quarter of an hour
    interval: 1m
    input_series:
      - series: weirhouse_file_refresh_failing{job="weirhouse", instance="a:9712", stream="web", file="table", id="f26894cb12025985"}
        values: 0x4 1x13 0x5
    alert_rule_test:
      - { eval_time: 18m, alertname: WeirhouseStaleReferenceData, exp_alerts: [] }
      - { eval_time: 20m, alertname: WeirhouseStaleReferenceData, exp_alerts: [] }

  # A message that does not decode gives no row, so the counts of rows stand still.
  - name: no message decodes any more
    interval: 1m
    input_series:
      - series: weirhouse_messages_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+1000x20
      - series: weirhouse_messages_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x4 1000+1000x15
      - series: weirhouse_rows_in_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+1000x4 4000x15
      - series: weirhouse_rows_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x20
    alert_rule_test:
      - { eval_time: 14m, alertname: WeirhouseDeadLetters, exp_alerts: [] }
      - eval_time: 15m
        alertname: WeirhouseDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "View hits rejects over 1% of its input; see `weirhouse dead-letters list`."

  - name: a stream's step rejects a tenth of the rows
    interval: 1m
    input_series:
      - series: weirhouse_messages_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+1000x20
      - series: weirhouse_messages_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x20
      - series: weirhouse_rows_in_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+1000x20
      - series: weirhouse_rows_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x4 100+100x15
    alert_rule_test:
      - { eval_time: 14m, alertname: WeirhouseDeadLetters, exp_alerts: [] }
      - eval_time: 15m
        alertname: WeirhouseDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "View hits rejects over 1% of its input; see `weirhouse dead-letters list`."

  - name: one host of two gets the messages that do not decode
    interval: 1m
    input_series:
      - series: weirhouse_messages_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+1000x20
      - series: weirhouse_messages_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x4 200+200x15
      - series: weirhouse_rows_in_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+1000x4 4800+800x15
      - series: weirhouse_rows_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x20
      - series: weirhouse_messages_total{job="weirhouse", instance="b:9712", stream="web", view="hits"}
        values: 0+1000x20
      - series: weirhouse_messages_rejected_total{job="weirhouse", instance="b:9712", stream="web", view="hits"}
        values: 0x20
      - series: weirhouse_rows_in_total{job="weirhouse", instance="b:9712", stream="web", view="hits"}
        values: 0+1000x20
      - series: weirhouse_rows_rejected_total{job="weirhouse", instance="b:9712", stream="web", view="hits"}
        values: 0x20
    alert_rule_test:
      - { eval_time: 14m, alertname: WeirhouseDeadLetters, exp_alerts: [] }
      - eval_time: 15m
        alertname: WeirhouseDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "View hits rejects over 1% of its input; see `weirhouse dead-letters list`."

  - name: no message of an hourly batch decodes
    interval: 1m
    input_series:
      - series: weirhouse_messages_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x4 1000x20
      - series: weirhouse_messages_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x4 1000x20
      - series: weirhouse_rows_in_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x25
      - series: weirhouse_rows_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x25
    alert_rule_test:
      - { eval_time: 14m, alertname: WeirhouseDeadLetters, exp_alerts: [] }
      - eval_time: 15m
        alertname: WeirhouseDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, stream: web, view: hits }
            exp_annotations:
              summary: "View hits rejects over 1% of its input; see `weirhouse dead-letters list`."

  - name: just under 1% of the messages do not decode
    interval: 1m
    input_series:
      - series: weirhouse_messages_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+1000x30
      - series: weirhouse_messages_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+9x30
      - series: weirhouse_rows_in_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+991x30
      - series: weirhouse_rows_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x30
    alert_rule_test:
      - { eval_time: 30m, alertname: WeirhouseDeadLetters, exp_alerts: [] }

  - name: messages hold 100 rows each, and one row in 2,000 is rejected
    interval: 1m
    input_series:
      - series: weirhouse_messages_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+1000x30
      - series: weirhouse_messages_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0x30
      - series: weirhouse_rows_in_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+100000x30
      - series: weirhouse_rows_rejected_total{job="weirhouse", instance="a:9712", stream="web", view="hits"}
        values: 0+50x30
    alert_rule_test:
      - { eval_time: 30m, alertname: WeirhouseDeadLetters, exp_alerts: [] }

  # The host that stays up counts two when the other leaves, and two when it comes back.
  - name: another host of the group crashes and comes back every minute
    interval: 1m
    input_series:
      - series: weirhouse_rebalances_total{job="weirhouse", instance="a:9712", stream="web"}
        values: 1x4 5+4x25
    alert_rule_test:
      - { eval_time: 16m, alertname: WeirhouseRebalancing, exp_alerts: [] }
      - eval_time: 18m
        alertname: WeirhouseRebalancing
        exp_alerts:
          - exp_labels: { severity: warning, job: weirhouse, instance: "a:9712", stream: web }
            exp_annotations:
              summary: "The group of stream web keeps rebalancing."

  - name: the four other hosts of the group are restarted in turn
    interval: 1m
    input_series:
      - series: weirhouse_rebalances_total{job="weirhouse", instance="a:9712", stream="web"}
        values: 1x4 5 9 13 17x20
    alert_rule_test:
      - { eval_time: 8m, alertname: WeirhouseRebalancing, exp_alerts: [] }
      - { eval_time: 12m, alertname: WeirhouseRebalancing, exp_alerts: [] }
      - { eval_time: 18m, alertname: WeirhouseRebalancing, exp_alerts: [] }
      - { eval_time: 20m, alertname: WeirhouseRebalancing, exp_alerts: [] }
