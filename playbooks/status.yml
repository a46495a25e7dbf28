- name: Show what the nodes are testing
  hosts: "{{ acceptance_hosts | default('all') }}"
  gather_facts: false
  vars:
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
  tasks:
    - name: Read the nodes' jobs
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: status
