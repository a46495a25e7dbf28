- name: Read the profile
  instinct.acceptance.remedy_plan:
  when: __remedy_bios_given is not defined
  register: __remedy_bios_own

- name: Insist on the BMC that a rollback needs
  ansible.builtin.fail:
    msg: "{{ __remedy_bios_plan.bios.backup }} holds BIOS values to put back, but acceptance_bmc is not set."
  when: remedy_bios_state == 'restored' and __remedy_bios_plan.bios.has_backup and not __remedy_bios_plan.bios.has_bmc

- name: Read the serial number that the BMC must show
  instinct.acceptance.gpu_inventory:
    subsets: [host]
    sysroot: "{{ __remedy_bios_plan.sysroot | default(omit, true) }}"
  become: "{{ not __remedy_bios_plan.sysroot }}"
  when: __remedy_bios_plan.bios.has_bmc and __remedy_bios_plan.bios.same_serial
  register: __remedy_bios_node

- name: Stage the BIOS settings
  instinct.acceptance.redfish_bios:
    bmc: "{{ dict(acceptance_bmc.keys() | map('lower') | zip(acceptance_bmc.values())) }}"
    settings: "{{ __remedy_bios_plan.bios.settings }}"
    attributes: "{{ remedy_bios_extra_attributes }}"
    attribute_map: "{{ __remedy_bios_plan.bios.attribute_map }}"
    unsupported: warn
    serial: "{{ __remedy_bios_node.host.dmi.product_serial | default(omit, true) }}"
    backup: "{{ __remedy_bios_plan.bios.backup }}"
    state: "{{ remedy_bios_state }}"
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  when: __remedy_bios_plan.bios.has_bmc
  register: remedy_bios_result
