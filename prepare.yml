- name: Install the test tools
  ansible.builtin.import_playbook: playbooks/prepare.yml
