least_busbw_gbps: 350
limits:
  rocm.version: {minimum: "7.0.1"}
