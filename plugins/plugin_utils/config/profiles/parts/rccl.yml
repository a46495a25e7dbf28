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
    source: Optional; AMD's guide sets no limit
    enabled: false
  rccl.scatter:
    source: Optional; AMD's guide sets no limit
    enabled: false
  rccl.gather:
    source: Optional; AMD's guide sets no limit
    enabled: false
  rccl.reduce:
    source: Optional; AMD's guide sets no limit
    enabled: false
  rccl.reduce_scatter:
    source: Optional; AMD's guide sets no limit
    enabled: false
  rccl.sendrecv:
    source: Optional; AMD's guide sets no limit
    enabled: false
  rccl.alltoall:
    source: Optional; AMD's guide sets no limit
    enabled: false
  rccl.alltoallv:
    source: Optional; AMD's guide sets no limit
    enabled: false
  rccl.broadcast:
    source: Optional; AMD's guide sets no limit
    enabled: false
