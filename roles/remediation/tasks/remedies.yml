- name: Kernel arguments
  ansible.builtin.import_role:
    name: instinct.acceptance.remedy_kernel
    rolespec_validate: false
  vars:
    __remedy_kernel_given: "{{ __remediation_plan }}"
    remedy_kernel_state: "{{ remediation_state }}"
  when: "'kernel' in __remediation_plan.remedies"

- name: OS settings
  ansible.builtin.import_role:
    name: instinct.acceptance.remedy_os
    rolespec_validate: false
  vars:
    __remedy_os_given: "{{ __remediation_plan }}"
    remedy_os_state: "{{ remediation_state }}"
  when: "'os' in __remediation_plan.remedies"

- name: BIOS settings
  ansible.builtin.import_role:
    name: instinct.acceptance.remedy_bios
    rolespec_validate: false
  vars:
    __remedy_bios_given: "{{ __remediation_plan }}"
    remedy_bios_state: "{{ remediation_state }}"
  when: "'bios' in __remediation_plan.remedies"
