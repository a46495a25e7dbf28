# Alert rules for the text that each run writes. They assume a run every day.
groups:
  - name: instinct-acceptance
    rules:
      - alert: AcceptanceCheckFailed
        expr: instinct_acceptance_open_findings{status="fail"} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }} fails {{ $labels.check }}. report.html has the part and the remedy."
      - alert: AcceptanceEvidenceMissing
        expr: instinct_acceptance_open_findings{status="unknown"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.check }} could not be judged on {{ $labels.host }}."
      - alert: AcceptanceLostInService
        expr: instinct_acceptance_node_verdict{verdict="incomplete"} == 1 and on (host) instinct_acceptance_new_findings
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} is in service without being accepted. It may owe a test of a new or repaired part."
      - alert: AcceptanceDrift
        expr: instinct_acceptance_open_findings{check="node.drift", status="warn"} > 0
        labels:
          severity: info
        annotations:
          summary: "The parts, software, settings or error counts of {{ $labels.host }} have changed since its sign-off."
      - alert: AcceptanceReadingStale
        expr: time() - instinct_acceptance_last_reading_timestamp_seconds > 2 * 86400
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} has not been read for two days."
      - alert: AcceptanceWaiverExpiring
        expr: instinct_acceptance_waiver_expiry_timestamp_seconds - time() < 7 * 86400
        labels:
          severity: info
        annotations:
          summary: "A waiver that {{ $labels.host }} relies on ends within a week."
      - alert: AcceptanceMetricsAbsent
        expr: absent(instinct_acceptance_judged_timestamp_seconds)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: No acceptance metrics are being collected, so the other alerts cannot fire.
