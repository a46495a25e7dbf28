__remediation_results:
  - "{{ __remedy_kernel_removal }}"
  - "{{ remedy_kernel_result }}"
  - "{{ remedy_os_result }}"
  - "{{ remedy_bios_result }}"
__remediation_needs_reboot: >-
  {{ __remediation_results | map(attribute='reboot_required', default=false) | select | list | length > 0 }}
