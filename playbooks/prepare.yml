- name: Make sure that there are nodes
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Find the nodes
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: find
        rolespec_validate: false

- name: Leave out the hosts that have no AMD GPU
  hosts: &nodes "{{ hostvars.localhost.__acceptance_scope.hosts | default(acceptance_hosts | default('all')) }}"
  gather_facts: false
  strategy: linear
  vars: &connection
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
  tasks:
    - name: Sort the hosts
      ansible.builtin.import_role:
        name: instinct.acceptance.remediation
        tasks_from: sort
        rolespec_validate: false

# Nodes wait for the one that builds, which only the linear strategy makes them do.
- name: Install the test tools
  hosts: *nodes
  gather_facts: false
  strategy: linear
  vars: *connection
  tasks:
    - name: Prepare
      ansible.builtin.import_role:
        name: instinct.acceptance.prepare
