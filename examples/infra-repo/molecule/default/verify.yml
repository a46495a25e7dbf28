- name: Boot what the role wrote, and judge it
  hosts: all
  gather_facts: false
  vars:
    acceptance_dir: "{{ acceptance_sysroot }}/../../results"
  tasks:
    - name: Reboot the simulated node
      ansible.builtin.command: "{{ acceptance_sysroot }}/usr/sbin/reboot"
      changed_when: true

    - name: Check the prerequisites
      ansible.builtin.include_role:
        name: instinct.acceptance.prerequisites
