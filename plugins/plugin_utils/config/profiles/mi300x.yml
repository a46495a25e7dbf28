title: AMD Instinct MI300X
extends: [parts/instinct, parts/bmc, parts/cdna3]
gpu:
  model: MI300X
  device_id: "74a1"
checks:
  os.supported:
    by_rocm:
      "6.2.0": [ubuntu 22.04, ubuntu 24.04, rhel 8.9, rhel 8.10, rhel 9.3, rhel 9.4, sles 15.5, sles 15.6, ol 8.9]
      "6.3.0": [ubuntu 22.04, ubuntu 24.04, rhel 8.10, rhel 9.4, rhel 9.5, sles 15.5, sles 15.6, ol 8.10]
      "6.3.1": [ubuntu 22.04, ubuntu 24.04, rhel 8.10, rhel 9.4, rhel 9.5, sles 15.5, sles 15.6, ol 8.10, debian 12]
      "6.3.2":
        - ubuntu 22.04
        - ubuntu 24.04
        - rhel 8.10
        - rhel 9.4
        - rhel 9.5
        - sles 15.5
        - sles 15.6
        - ol 8.10
        - debian 12
        - azurelinux 3.0
      "6.4.0":
        [ubuntu 22.04, ubuntu 24.04, rhel 8.10, rhel 9.4, rhel 9.6, sles 15.6, ol 8, ol 9, debian 12, azurelinux 3.0]
      "7.0.0": [ubuntu 22.04, ubuntu 24.04, rhel 8.10, rhel 9.4, rhel 9.6, ol 8, ol 9, debian 12]
      "7.2.2":
        - ubuntu 22.04
        - ubuntu 24.04
        - rhel 8.10
        - rhel 9.4
        - rhel 9.6
        - rhel 9.7
        - rhel 10.0
        - rhel 10.1
        - sles 15.7
        - ol 8
        - ol 9
        - ol 10
        - debian 12
        - debian 13
        - rocky 9
    # 6.4 is from an undated page of that series. 7.0 holds what both that page and 7.2.2 list.
    partial_rows: ["6.4.0", "7.0.0"]
  rocm.version:
    source: docs/gpus/mi300x.md names no minimum; 6.0.0 is the first ROCm whose matrix lists the MI300X
    minimum: "6.0.0"
  kernel.cmdline:
    source: docs/gpus/mi300x.md; an active IOMMU (bios.iommu) stands for its amd_iommu=on, which Linux does not document
    required: [pci=realloc=off, iommu=pt]
    recommended: [pci=bfsort, numa_balancing=disable, modprobe.blacklist=amdgpu]
  memory.total:
    source: docs/gpus/mi300x.md (1.5 T) and docs/common/prerequisites.md (2.0 T); 97 % is this collection's margin
    fitted_tib: 1.5
    advised_tib: 2
  gpu.vram:
    gib: 192
  gpu.power_cap:
    watts: 750
  rvs.gst:
    extra_configs: ["{model}/gst_ext.conf"]
