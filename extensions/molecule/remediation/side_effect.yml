- name: Roll back
  ansible.builtin.import_playbook: instinct.acceptance.rollback
