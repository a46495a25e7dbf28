title: AMD Instinct MI355X
edition: "2025"
extends: [parts/instinct, parts/bmc, parts/rccl, parts/fabric, parts/finance, parts/tools]
gpu:
  model: MI355X
  device_id: "75a3"
  count: 8
  target: gfx950
checks:
  os.supported:
    by_rocm:
      "7.0.0": [ubuntu 22.04, ubuntu 24.04, rhel 9.4, rhel 9.6, ol 9]
      "7.0.2": [ubuntu 22.04, ubuntu 24.04, rhel 9.4, rhel 9.6, rhel 10.0, ol 9, ol 10]
      "7.1.0": [ubuntu 22.04, ubuntu 24.04, rhel 9.4, rhel 9.6, rhel 10.0, ol 9, ol 10, debian 13]
      "7.2.2":
        [ubuntu 22.04, ubuntu 24.04, rhel 9.4, rhel 9.6, rhel 9.7, rhel 10.0, rhel 10.1, ol 9, ol 10, debian 13, sles 15.7]
  rocm.version:
    source: docs/gpus/mi355x.md of 2025-09-18
    minimum: "7.0.0"
  bios.redfish:
    # The model's page adds DF C-states. The table of 2025 asks for Auto in three places, and does not list ARI.
    required:
      - above_4g_decoding
      - numa_nodes_per_socket
      - memory_interleaving
      - ten_bit_tags
      - ari_support
      - ari_enumeration
      - iommu
      - df_cstates
    numa_nodes_per_socket: [nps1, nps2, nps4, auto]
    memory_interleaving: [enabled, auto]
    ten_bit_tags: [enabled, auto]
    global_cstates: [enabled, auto]
    ari_support: any
    ari_enumeration: any
  memory.total:
    fitted_tib: 3
  gpu.xgmi:
    # AMD names no rate for the model. 38 is from TransferBench's FAQ, so a lower one on all GPUs only warns.
    rate_gbps: 38
  gpu.vram:
    gib: 288
  gpu.power_cap:
    watts: 1400
  agfhc.all_lvl5:
    source: docs/gpus/mi355x.md of 2025-09-18
    order: 10
    listed_s: 7727
  agfhc.hbm_lvl5:
    source: docs/gpus/mi355x.md of 2025-09-18
    order: 20
    listed_s: 7190
    iterations: 2
  agfhc.pcie_lvl3:
    source: docs/gpus/mi355x.md of 2025-09-18
    order: 30
    listed_s: 1674
  agfhc.minihpl:
    source: docs/gpus/mi355x.md of 2025-09-18 (optional)
    order: 40
    enabled: false
    duration: 120m
