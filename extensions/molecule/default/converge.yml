- name: Accept the nodes
  ansible.builtin.import_playbook: instinct.acceptance.accept
