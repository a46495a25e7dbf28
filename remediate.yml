- name: Fix what the prerequisites would reject
  ansible.builtin.import_playbook: playbooks/remediate.yml
