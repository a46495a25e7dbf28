requires_ansible: ">=2.16.0"
action_groups:
  # Those that take `sysroot` and `tool_folders`.
  node:
    - agfhc_recipe
    - babelstream
    - evidence_copy
    - finance_bench
    - gpu_facts
    - gpu_info
    - gpu_inventory
    - job_key
    - kernel_cmdline
    - nic_inventory
    - node_capture
    - os_settings
    - rccl_perf
    - rocblas_bench
    - rvs_module
    - test_plan
    - transferbench
  bmc:
    - redfish_bios
    - redfish_bios_info
plugin_routing:
  action:
    fleet_step:
      redirect: instinct.acceptance.former_step
    node_step:
      redirect: instinct.acceptance.former_step
    remedy_step:
      redirect: instinct.acceptance.former_step
    slurm_step:
      redirect: instinct.acceptance.former_step
    reboot_step:
      redirect: instinct.acceptance.node_reboot
  modules:
    gpu_info:
      redirect: instinct.acceptance.gpu_inventory
    fleet_step:
      redirect: instinct.acceptance.former_step
    node_step:
      redirect: instinct.acceptance.former_step
    remedy_step:
      redirect: instinct.acceptance.former_step
    slurm_step:
      redirect: instinct.acceptance.former_step
    reboot_step:
      redirect: instinct.acceptance.node_reboot
