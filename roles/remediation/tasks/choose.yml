- name: Preview the remedies
  ansible.builtin.import_tasks: remedies.yml
  check_mode: true
  diff: false

- name: See whether the node is at work, or would not boot
  instinct.acceptance.node_reboot:
    step: probe
    sysroot: "{{ __remediation_plan.sysroot | default(omit, true) }}"
  become: "{{ not __remediation_plan.sysroot }}"
  when: __remediation_needs_reboot | bool
  register: __remediation_probe

- name: Queue the node for a reboot
  ansible.builtin.group_by:
    key: acceptance_reboot_queue
  changed_when: false
  when: __remediation_needs_reboot | bool and __remediation_probe.obstacles | length == 0
