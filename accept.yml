- name: Accept the nodes
  ansible.builtin.import_playbook: playbooks/accept.yml
