- name: Remove the nodes
  hosts: all[0]
  gather_facts: false
  tasks:
    - name: Remove their folder
      ansible.builtin.file:
        path: "{{ scenario_folder }}"
        state: absent
