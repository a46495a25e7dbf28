# Ansible skips a play that has no hosts and exits 0, which would look like success.
- name: Make sure that there are nodes
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Look for hosts  # noqa: run-once[task]
      instinct.acceptance.fleet_step:
        step: require_hosts
        hosts: "{{ acceptance_hosts | default('all') }}"
      run_once: true
      delegate_to: localhost
      tags: [always]

- name: Accept the nodes
  hosts: "{{ acceptance_hosts | default('all') }}"
  gather_facts: false
  strategy: linear
  vars:
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
    __acceptance_fleet: "{{ acceptance_hosts | default('all') }}"
  tasks:
    - name: Run the selected stages
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        rolespec_validate: false  # The role's first task does it for all hosts at once.
      tags: [always]
