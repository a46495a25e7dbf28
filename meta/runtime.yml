requires_ansible: ">=2.16.0"
plugin_routing:
  modules:
    gpu_info:
      redirect: instinct.acceptance.gpu_inventory
