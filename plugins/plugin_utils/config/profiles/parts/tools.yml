# RVS and the benchmarks other than RCCL. Here they are supplemental and have no limits; a model may require them.
checks:
  rvs.gpup:
    source: docs/common/system-validation.md, GPU Properties
    order: 1
  rvs.peqt:
    source: docs/common/system-validation.md, PCIe Qualification Tool
    order: 2
  rvs.gst:
    source: docs/common/system-validation.md, GPU Stress Test; the targets are in RVS's configuration
    order: 3
  rvs.iet:
    source: docs/common/system-validation.md, Input Energy Delay Product
    order: 4
  rvs.mem:
    source: docs/common/system-validation.md, MEM
    order: 5
  rvs.pebb:
    source: docs/common/system-validation.md, PCIe Bandwidth Benchmark
    order: 6
  rvs.pbqt:
    source: docs/common/system-validation.md, P2P Benchmark and Qualification Tool; the pair limits are this collection's
    order: 7
  rvs.babel:
    source: ROCm/ROCmValidationSuite, the model's babel.conf (optional)
    order: 8
    enabled: false
  transferbench.a2a:
    source: docs/common/system-validation.md, TransferBench; the pair limits are this collection's
  transferbench.p2p:
    source: docs/common/system-validation.md, TransferBench; the pair limits are this collection's
  transferbench.examples:
    source: docs/common/system-validation.md, TransferBench
  rocblas.fp32:
    source: docs/common/system-validation.md, rocBLAS GEMM Benchmarks
  rocblas.bf16:
    source: docs/common/system-validation.md, rocBLAS GEMM Benchmarks
  rocblas.int8:
    source: docs/common/system-validation.md, rocBLAS GEMM Benchmarks
  babelstream.bandwidth:
    source: docs/common/system-validation.md, BabelStream
