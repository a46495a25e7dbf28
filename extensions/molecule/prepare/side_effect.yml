- name: Remove the tools
  ansible.builtin.import_playbook: instinct.acceptance.prepare
  vars:
    prepare_state: absent
