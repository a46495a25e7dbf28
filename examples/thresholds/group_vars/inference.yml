least_busbw_gbps: 250
limits:
  rccl.all_reduce: {min_busbw_gbps: 250}
