- name: Remediate, with consent to reboot
  ansible.builtin.import_playbook: instinct.acceptance.remediate
  vars:
    acceptance_reboot: "{{ not ansible_check_mode }}"
