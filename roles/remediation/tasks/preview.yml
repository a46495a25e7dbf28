- name: Check the settings
  instinct.acceptance.remedy_plan:
  register: __remediation_plan

- name: Find the idle nodes that need a reboot
  ansible.builtin.include_tasks: choose.yml
  when: __remediation_plan.reboot
