remedy_reboot_needed: >-
  {{ remedy_kernel_result.reboot_required | default(false)
     or __remedy_kernel_removal.reboot_required | default(false)
     or remedy_bios_result.reboot_required | default(false) }}
