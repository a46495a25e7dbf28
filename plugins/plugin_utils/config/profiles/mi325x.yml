title: AMD Instinct MI325X
extends: [parts/instinct, parts/bmc, parts/cdna3]
gpu:
  model: MI325X
  device_id: "74a5"
checks:
  os.supported:
    by_rocm:
      "6.3.2": [ubuntu 22.04]
      "7.0.0": [ubuntu 22.04, ubuntu 24.04, rhel 9.4, rhel 9.6]
      "7.2.2":
        - ubuntu 22.04
        - ubuntu 24.04
        - rhel 9.4
        - rhel 9.6
        - rhel 9.7
        - rhel 10.0
        - rhel 10.1
        - sles 15.7
        - ol 9
        - ol 10
        - debian 12
        - debian 13
    # 6.3 is from an undated page of the 6.4 series. 7.0 is inferred: what 7.2.2 lists of 7.0's Ubuntu and RHEL.
    partial_rows: ["6.3.2", "7.0.0"]
  rocm.version:
    source: docs/gpus/mi325x.md
    minimum: "6.3.2"
  memory.total:
    fitted_tib: 2.5
  gpu.vram:
    gib: 256
  gpu.power_cap:
    watts: 1000
