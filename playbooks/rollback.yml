- name: Put back what the remedies changed
  ansible.builtin.import_playbook: remediate.yml
  vars:
    remediation_state: restored
