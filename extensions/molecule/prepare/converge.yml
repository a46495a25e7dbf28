- name: Install the tools
  ansible.builtin.import_playbook: instinct.acceptance.prepare
