# What AMD's guide asks of every eight-GPU Instinct server. Paths are in ROCm/system-acceptance-docs.
extends: [parts/os-settings, parts/hardware, parts/network, parts/host-load, parts/order]
stages: [prerequisites, health, burn_in, performance]
not_verified:
  - That the firmware is the latest that applies. Equal versions prove consistency only.
checks:
  os.supported:
    source: docs/common/health-checks.md; the ROCm compatibility matrices
  rocm.version:
    source: docs/common/prerequisites.md
  kernel.cmdline:
    source: docs/common/kernel-parameters.md and the model's page
    required: [pci=realloc=off, pci=bfsort, iommu=pt, numa_balancing=disable, modprobe.blacklist=amdgpu]
    by_cpu_vendor:
      GenuineIntel: [intel_iommu=on]
  memory.total:
    source: The model's page; 97 % is this collection's margin, since a whole node shows 98.4 % and one module less 94 %
    min_percent: 97
  tools.installed:
    source: docs/common/prerequisites.md
    programs: [rvs, agfhc]
  env.variables:
    source: docs/common/kernel-parameters.md
    wanted:
      HIP_FORCE_DEV_KERNARG: "1"
      HSA_OVERRIDE_CPU_AFFINITY_DEBUG: "0"
  bios.iommu:
    source: docs/common/bios-settings.md
  bios.above_4g:
    source: docs/common/bios-settings.md
  bios.numa:
    source: docs/common/bios-settings.md
  bios.smt:
    source: docs/common/bios-settings.md
  firmware.consistent:
    source: docs/common/firmware-updates.md
  gpu.count:
    source: docs/common/health-checks.md
  gpu.driver:
    source: docs/common/kernel-parameters.md
  node.identity:
    source: This collection's rule, so that results stay tied to parts
  gpu.pcie_link:
    source: docs/common/health-checks.md; this collection extends it to every bridge
    speed_gts: 32
    width: 16
  gpu.pcie_errors:
    source: ROCm/cvs, cvs/lib/verify_lib.py; this collection holds replays to the same limit, since a NAK causes one
    max_retries: 100
  gpu.xgmi:
    source: >-
      This collection's rule; eight fully connected GPUs have seven links each,
      and 32 Gb/s x16 is what amdgpu assumes for all four models
    links: 7
    width: 16
    min_rate_gbps: 32
  gpu.vram:
    source: The model's page; 99 % is this collection's margin
    min_percent: 99
  gpu.partition:
    source: ROCm/gpu-operator, docs/test/agfhc.md
    compute: SPX
    memory: NPS1
  gpu.power_cap:
    source: ROCm/ROCmValidationSuite, the model's iet_stress.conf
  gpu.idle:
    source: docs/common/health-checks.md (0 % and 85 C); the other two limits are this collection's
    fail_from_c: 85
    warn_from_c: 75
    max_use_percent: 0
    max_vram_used_mib: 2048
  gpu.ecc:
    source: This collection's rule; 128 pages is amdgpu's default threshold for these GPUs, which amd-smi may not show
    max_retired_pages: 128
  log.driver:
    source: docs/common/health-checks.md
  log.kernel:
    source: docs/common/health-checks.md
  gpu.throttling:
    source: >-
      This collection's rule, as AMD gives no limit; a GPU that is cooled and powered as designed is held back by its
      power limit alone, and 1 % leaves room for a transient
  gpu.thermal:
    source: >-
      Each GPU's own limits; the margins and the comparisons are this collection's, as AMD gives none
  node.outlier:
    source: This collection's rule; AMD's limits leave room for a node far slower than its peers
  node.drift:
    source: This collection's rule
