- name: Apply the remedies
  ansible.builtin.import_tasks: remedies.yml

- name: Reboot
  ansible.builtin.import_role:
    name: instinct.acceptance.remedy_reboot
    rolespec_validate: false
  vars:
    __remedy_reboot_given: "{{ __remediation_plan }}"

- name: Read the settings again
  ansible.builtin.import_tasks: remedies.yml
  check_mode: true
  when: not ansible_check_mode

- name: Require that everything is in effect
  instinct.acceptance.remedy_verify:
    results: "{{ __remediation_results }}"
  when: not ansible_check_mode

- name: Drop the saved BIOS values, which are in effect again
  ansible.builtin.file:
    path: "{{ __remediation_plan.bios.backup }}"
    state: absent
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  when: remediation_state == 'restored' and remedy_bios_result is not skipped
