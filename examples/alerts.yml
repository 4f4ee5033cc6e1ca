# Prometheus rules for the file that `shakedown run --prometheus` writes.
groups:
  - name: shakedown
    rules:
      - alert: FabricNodeFailed
        expr: shakedown_node_failed{source!="SIMULATED"} == 1
        annotations:
          summary: "{{ $labels.node }} failed the fabric test"
      - alert: FabricTestDidNotPass
        expr: shakedown_verdict{verdict!="pass", source!="SIMULATED"} == 1
        annotations:
          summary: "The fabric test's verdict is {{ $labels.verdict }}"
      - alert: FabricChanged
        expr: shakedown_findings{check="regression", status="warn", source!="SIMULATED"} > 0
        annotations:
          summary: Something has changed since the last fabric test
      - alert: FabricFaultLongWaived
        expr: shakedown_part_waived{source!="SIMULATED"} == 1
        for: 30d
        annotations:
          summary: "{{ $labels.code }} on {{ $labels.part }} has been waived for a month"
      - alert: FabricTestIsStale
        expr: absent(time() - shakedown_run_timestamp_seconds{source!="SIMULATED"} < 2 * 86400)
        annotations:
          summary: No fabric test has ended for two days
      - alert: FabricNodeLongUntested
        expr: time() - shakedown_node_last_tested_timestamp_seconds{source!="SIMULATED"} > 30 * 86400
        annotations:
          summary: "{{ $labels.node }} has been too busy to test for a month"
