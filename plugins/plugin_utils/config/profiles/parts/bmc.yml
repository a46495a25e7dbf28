# AMD's BIOS table for MI300X and later. A node is held to these once it has `acceptance_bmc`, enabled or not.
# Any value of a list will do, and a remedy stages the first. Settings that are not `required` are advice.
checks:
  bios.redfish:
    source: docs/common/bios-settings.md and the model's page
    enabled: false
    required:
      [above_4g_decoding, numa_nodes_per_socket, memory_interleaving, ten_bit_tags, ari_support, ari_enumeration, iommu]
    # Other checks see the effect of these, so a BMC that hides them leaves no doubt.
    judged_from_os: [above_4g_decoding, numa_nodes_per_socket, iommu]
    above_4g_decoding: enabled
    numa_nodes_per_socket: [nps1, nps2, nps4]
    memory_interleaving: enabled
    ten_bit_tags: enabled
    ari_support: enabled
    ari_enumeration: enabled
    iommu: enabled
    df_cstates: disabled
    global_cstates: enabled
    smt: disabled
    determinism_control: manual
    determinism: power
    apbdis: enabled
    soc_pstate: p0
    xgmi_speed: 32gbps
    xgmi_width_control: force
    xgmi_width: x16
    tsme: disabled
    aspm: disabled
  firmware.bmc:
    source: docs/common/firmware-updates.md
    enabled: false
