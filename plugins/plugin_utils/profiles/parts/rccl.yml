checks:
  rccl.all_reduce:
    source: "AMD Instinct Customer Acceptance Guide, MI355X page, edition 2025: single-node RCCL all-reduce"
    min_bytes: 8
    max_bytes: 8G
    step_factor: 2
    at_bytes: 8G
    min_busbw_gbps: 304
    warn_below_gbps: 350
    warn_below_source: edition 2026-07
  # The guide sets no limit for these. Switch them on in acceptance_overrides.
  rccl.all_gather:
    enabled: false
  rccl.scatter:
    enabled: false
  rccl.gather:
    enabled: false
  rccl.reduce:
    enabled: false
  rccl.reduce_scatter:
    enabled: false
  rccl.sendrecv:
    enabled: false
  rccl.alltoall:
    enabled: false
  rccl.alltoallv:
    enabled: false
  rccl.broadcast:
    enabled: false
