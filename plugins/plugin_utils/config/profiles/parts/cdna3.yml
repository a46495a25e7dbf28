# What AMD's guide asks of both MI300X and MI325X: RVS in place of AGFHC, and every benchmark.
edition: "2026-07"
extends: [parts/rccl, parts/fabric, parts/finance, parts/tools]
gpu:
  count: 8
  target: gfx942
checks:
  tools.installed:
    programs: [rvs, all_reduce_perf, TransferBench, rocblas-bench, hip-stream]
  rvs.*:
    stage: burn_in
  rvs.gst:
    expected_s: 1700
    shortest_run_s: 75
  rvs.iet:
    shortest_run_s: 60
  rvs.mem:
    source: docs/common/system-validation.md, MEM ("about 2 TB/s"); the margin of 10 % is this collection's
    min_bandwidth_gbps: 1800
  rccl.all_reduce:
    source: docs/common/system-validation.md, RCCL AllReduce
    min_busbw_gbps: 304
    warn_below_gbps: null
  fabric.rccl_pairs:
    source: docs/network/validation.md of 2026-07-10, for MI300X; this collection applies it to MI325X too
    min_busbw_gbps: 304
  transferbench.a2a:
    stage: performance
    min_average_gbps: 32.9
    pair_fail_percent: 60
  transferbench.p2p:
    stage: performance
    min_one_way_average_gbps: 33.9
    min_two_way_average_gbps: 43.9
    pair_fail_percent: 60
  transferbench.examples:
    stage: performance
    min_test1_gbps: 47.1
    min_test2_gbps: 48.4
    min_test3_forward_gbps: 31.9
    min_test3_back_gbps: 38.9
    min_test4_gbps: 1264
    min_test6_gbps: 48.6
  # The shared page prints these three as TFLOPS. The model's page and the tool say GFLOPS.
  rocblas.fp32:
    stage: performance
    min_gemm_gflops: 94100
  rocblas.bf16:
    stage: performance
    min_gemm_gflops: 130600
  rocblas.int8:
    stage: performance
    min_gemm_gflops: 162700
  babelstream.bandwidth:
    stage: performance
    min_copy_mbps: 4177285
    min_mul_mbps: 4067069
    min_add_mbps: 3920853
    min_triad_mbps: 3885301
    min_dot_mbps: 3660781
