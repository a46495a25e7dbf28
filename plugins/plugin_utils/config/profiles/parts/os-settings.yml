# AMD's OS tuning. remediate.yml applies those that are enabled.
checks:
  os.numa_balancing:
    source: docs/common/os-tuning.md (advice)
  os.c2_state:
    source: docs/common/os-tuning.md (advice)
  os.limits:
    source: docs/network/nic-installation.md (advice)
    memlock: unlimited
    nofile: 1048576
  os.amdgpu_at_boot:
    source: docs/common/kernel-parameters.md (advice)
  os.acs:
    source: docs/common/bios-settings.md (advice, for hosts without virtual machines)
    enabled: false
  os.multi_rail:
    source: docs/network/configuration.md (advice)
    enabled: false
