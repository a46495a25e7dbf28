- name: Make sure that there are nodes
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Find the nodes
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: find
        rolespec_validate: false

- name: Show what the nodes are testing
  hosts: "{{ hostvars.localhost.__acceptance_scope.hosts | default(acceptance_hosts | default('all')) }}"
  gather_facts: false
  vars:
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
  tasks:
    - name: Read the nodes' jobs
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: status
