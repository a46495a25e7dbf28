- name: Read the consent
  instinct.acceptance.remedy_plan:
  when: __remedy_reboot_given is not defined
  register: __remedy_reboot_own

- name: Reboot and wait for the node
  instinct.acceptance.node_reboot:
    step: reboot
    timeout_s: "{{ __remedy_reboot_plan.reboot_timeout_seconds }}"
    sysroot: "{{ __remedy_reboot_plan.sysroot | default(omit, true) }}"
  become: "{{ not __remedy_reboot_plan.sysroot }}"
  when: remedy_reboot_needed | bool and __remedy_reboot_plan.reboot
  register: remedy_reboot_result

- name: Say that a reboot is pending
  ansible.builtin.debug:
    msg: Reboot pending. Run again with -e acceptance_reboot=true, or reboot the node yourself.
  when: remedy_reboot_needed | bool and not __remedy_reboot_plan.reboot and not __remedy_reboot_plan.excluded
