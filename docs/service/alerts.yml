# Prometheus rules. Leave out the group of anything that you do not run.
groups:
  - name: anchorlog-log
    rules:
      - alert: LogHasNoQuorum
        expr: anchorlog_log_quorum == 0 or absent(anchorlog_log_quorum)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The log is down or has no quorum of witnesses, and gives no receipts"}
      - alert: LogPublishesNothing
        expr: anchorlog_log_checkpoint_age_seconds > 180
        labels: {severity: page}
        annotations: {summary: "No new checkpoint. Look at the log's disk and its stderr"}
      - alert: LogWritesNoEpochs
        expr: anchorlog_log_epoch_age_seconds > 600
        labels: {severity: page}
        annotations: {summary: "No new epoch. Audits turn stale at 15 minutes"}
      - alert: WitnessDoesNotCosign
        expr: anchorlog_log_witness_age_seconds > 600
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.witness }} does not cosign, so the log has one fewer to spare"}
      - alert: LogRefusesWork
        expr: rate(anchorlog_log_refusals_total{reason=~"overloaded|rate-limited"}[5m]) > 0.1 or rate(anchorlog_connections_refused_total[5m]) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Requests or connections are refused for a limit"}
      - alert: ReceiptsAreSlow
        expr: histogram_quantile(0.99, rate(anchorlog_log_request_seconds_bucket{route=~"submit|batch"}[10m])) > 2.5
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Receipts are slow. Look at the disk and at each witness's lag"}

  - name: anchorlog-witness
    rules:
      - alert: WitnessSawCheating
        expr: anchorlog_witness_requests_total{result=~"fork|forged-statement|wrong-epoch"} > 0 or anchorlog_witness_log_cheated == 1
        labels: {severity: page}
        annotations: {summary: "A log cheated. Keep the witness's stderr, and run a monitor for evidence"}
      - alert: WitnessCannotStore
        expr: rate(anchorlog_witness_requests_total{result="unavailable"}[5m]) > 0
        labels: {severity: page}
        annotations: {summary: "The witness cannot store its state, and cosigns nothing"}

  - name: anchorlog-monitor
    rules:
      - alert: MonitorCaughtALog
        expr: anchorlog_monitor_alarms{reason=~"fork|forged-statement|wrong-epoch|rollback"} > 0
        labels: {severity: page}
        annotations: {summary: "A log cheated: {{ $labels.reason }}"}
      - alert: RosterIsFalseOrLacksAnId
        expr: anchorlog_monitor_alarms{reason=~"rewritten|not-enrolled"} > 0
        labels: {severity: page}
        annotations: {summary: "The roster differs from what is anchored, or an id anchors and is not in it: {{ $labels.reason }}"}
      - alert: InstallIsIdle
        expr: anchorlog_monitor_alarms{reason="idle"} > 0
        labels: {severity: ticket}
        annotations: {summary: "An install has sent only heartbeats for --max-idle. Check that its agent and its recorder run"}
      - alert: MonitorIsNotContent
        expr: anchorlog_monitor_ok == 0 or absent(anchorlog_monitor_ok)
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The monitor is down, behind or has an alarm, so the mirror may not be a backup"}
      - alert: MonitorWebhookFails
        expr: anchorlog_monitor_webhook_failing == 1 or increase(anchorlog_monitor_webhook_dropped_total[1h]) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The monitor's alarms do not reach its webhook. Its stderr has the alarms and the cause"}

  - name: anchorlog-watch
    rules:
      - alert: HomeInAlarm
        expr: anchorlog_watch_homes{state="alarm"} > 0
        labels: {severity: page}
        annotations: {summary: "A chain no longer extends its anchor, or its seal is false"}
      - alert: HomeNotAnchored
        expr: anchorlog_watch_oldest_anchor_age_seconds > 7200
        labels: {severity: ticket}
        annotations: {summary: "A home has missed two heartbeats"}
      # The first part finds each watch that was seen in the last week, and the second that there is none at all.
      # For laptops, which sleep, lengthen "for" or rely on the monitor's alarm "silent".
      - alert: WatchIsDown
        expr: >-
          (max_over_time(anchorlog_watch_records_total[7d]) unless anchorlog_watch_records_total)
          or absent(anchorlog_watch_records_total)
        for: 10m
        labels: {severity: page}
        annotations: {summary: "watch {{ $labels.instance }} does not answer, so its homes may not be anchored"}
      - alert: WatchWebhookFails
        expr: anchorlog_watch_webhook_failing == 1 or increase(anchorlog_watch_webhook_dropped_total[1h]) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The alarms of watch do not reach its webhook. Its stderr has the alarms and the cause"}
