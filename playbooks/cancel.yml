- name: Make sure that there are nodes
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Find the nodes
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: find
        rolespec_validate: false

- name: Cancel the running tests
  hosts: "{{ hostvars.localhost.__acceptance_scope.hosts | default(acceptance_hosts | default('all')) }}"
  gather_facts: false
  vars:
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
    __acceptance_cancel: true
  tasks:
    - name: Cancel the nodes' jobs
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: status
