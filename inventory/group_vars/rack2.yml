# This rack was ordered with 2 TiB, and its contract asks for miniHPL. Every override appears in the report.
acceptance_overrides:
  memory.total:
    fitted_tib: 2
  agfhc.minihpl:
    enabled: true
