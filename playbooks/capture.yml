- name: Capture the nodes for a replay
  hosts: "{{ acceptance_hosts | default('all') }}"
  gather_facts: false
  strategy: linear
  vars:
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
  tasks:
    - name: Capture the nodes
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: capture
