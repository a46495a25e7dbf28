minor_changes:
  - Every run writes ``metrics.prom``, or ``acceptance_metrics_file``, for node_exporter's textfile collector.
