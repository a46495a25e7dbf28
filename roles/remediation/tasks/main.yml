- name: Check the settings
  instinct.acceptance.remedy_plan:
  register: __remediation_plan

- name: Apply the remedies
  ansible.builtin.import_tasks: remedies.yml

- name: Say that a reboot is pending
  ansible.builtin.debug:
    msg: Reboot pending. Run again with -e acceptance_reboot=true, or reboot the node yourself.
  when: __remediation_needs_reboot | bool and not __remediation_plan.reboot

- name: Fail a node that could not be rebooted
  ansible.builtin.fail:
    msg: "Staged, but not rebooted: {{ __remediation_probe.obstacles | default(['run again'], true) | join('; ') }}"
  when: __remediation_needs_reboot | bool and __remediation_plan.reboot
