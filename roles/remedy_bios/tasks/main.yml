- name: Read the profile
  instinct.acceptance.remedy_plan:
  when: __remedy_bios_given is not defined
  register: __remedy_bios_own

- name: Insist on the BMC that a rollback needs
  ansible.builtin.fail:
    msg: "{{ __remedy_bios_plan.bios.backup }} holds BIOS values to put back, but acceptance_bmc is not set."
  when: remedy_bios_state == 'restored' and __remedy_bios_plan.bios.has_backup and not __remedy_bios_plan.bios.has_bmc

# The BMC can serve a node that is off, so the node's note is never required.
- name: Ask the node whether a remedy has changed its BIOS
  instinct.acceptance.bios_note:
    sysroot: "{{ __remedy_bios_plan.sysroot | default(omit, true) }}"
  become: "{{ not __remedy_bios_plan.sysroot }}"
  when: remedy_bios_state == 'restored' and not __remedy_bios_plan.bios.has_backup and not __remedy_bios_plan.excluded
  ignore_unreachable: true
  ignore_errors: true
  register: __remedy_bios_note

- name: Insist on the previous values of a BIOS that was changed
  ansible.builtin.fail:
    msg: >-
      The BIOS was not restored: a remedy saved its previous values in {{ __remedy_bios_note.backup }}, but there is no
      {{ __remedy_bios_plan.bios.backup }}. Set acceptance_dir as it was then. If the values are lost, set the BIOS by hand
      and remove /var/lib/instinct-acceptance/previous/bios.json from the node.
  when: __remedy_bios_note.backup | default('') | length > 0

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
    missing_backup: "{{ 'warn' if __remedy_bios_given.every_remedy | default(false) else 'fail' }}"
    state: "{{ remedy_bios_state }}"
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  when: __remedy_bios_plan.bios.has_bmc
  register: remedy_bios_result

- name: Note on the node whether its BIOS has values to put back
  instinct.acceptance.bios_note:
    state: "{{ 'present' if remedy_bios_state == 'present' else 'absent' }}"
    backup: "{{ __remedy_bios_plan.bios.backup }}"
    sysroot: "{{ __remedy_bios_plan.sysroot | default(omit, true) }}"
  become: "{{ not __remedy_bios_plan.sysroot }}"
  when: not ansible_check_mode and (remedy_bios_result is changed or __remedy_bios_plan.bios.has_backup)
  ignore_unreachable: true
  ignore_errors: true
  changed_when: false
  register: __remedy_bios_noted
