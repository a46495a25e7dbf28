# What the guide of 2026-07-10 changes for MI355X and MI350X. Where its tables disagree, the table of commands wins.
edition: "2026-07"
stages: [prerequisites, health, burn_in, performance, fabric]
checks:
  rocm.version:
    source: docs/gpus/mi355x.md of 2026-07-10
    minimum: "7.0.1"
  bios.redfish:
    numa_nodes_per_socket: [nps1, nps2, nps4]
    memory_interleaving: enabled
    ten_bit_tags: enabled
    global_cstates: enabled
    ari_support: enabled
    ari_enumeration: enabled
  agfhc.all_lvl5:
    source: docs/common/system-validation.md of 2026-07-10
    rest_s: 300
  agfhc.hbm_lvl5:
    source: docs/common/system-validation.md of 2026-07-10
    iterations: 1
    runs: 4
    rest_s: 300
  agfhc.gfx_lvl4:
    source: docs/common/system-validation.md of 2026-07-10
    order: 25
    listed_s: 3489
    rest_s: 300
  agfhc.pcie_lvl3:
    enabled: false
  agfhc.minihpl:
    source: docs/common/system-validation.md of 2026-07-10
    enabled: true
    duration: 3h
  agfhc.xgmi_lvl1:
    source: docs/common/system-validation.md of 2026-07-10 (optional)
    order: 50
    enabled: false
    listed_s: 309
  agfhc.pcie_lvl2:
    source: docs/common/system-validation.md of 2026-07-10
    order: 60
    listed_s: 650
  rccl.all_reduce:
    source: docs/common/rccl-benchmarking.md of 2026-07-10
    min_busbw_gbps: 350
  fabric.rdma_soak:
    enabled: true
  fabric.rccl_soak:
    enabled: true
  workload.jax_single_node:
    source: docs/gpus/mi355x.md of 2026-07-10
    requirement: Llama 3.1 70B trains on JAX on this node for 1 to 24 h without failure
  workload.jax_multi_node:
    source: docs/gpus/mi355x.md of 2026-07-10
    requirement: Llama 3.1 405B trains on JAX across the cluster for 24 h without failure
