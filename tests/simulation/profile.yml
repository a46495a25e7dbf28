# One check of each kind, on a server with two GPUs.
extends: parts/finance
stages: [prerequisites, health, burn_in, performance]
gpu: {model: MI355X, device_id: "75a3", count: 2}
checks:
  memory.total: {fitted_tib: 3, min_percent: 97}
  gpu.pcie_link: {speed_gts: 32, width: 16}
  gpu.ecc: {}
  log.kernel: {}
  agfhc.hbm_lvl5: {listed_s: 60, iterations: 1}
  rccl.all_reduce: {min_busbw_gbps: 304}
