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

- name: Find what each node needs
  hosts: *nodes
  gather_facts: false
  vars: *connection
  tasks:
    - name: Preview
      ansible.builtin.import_role:
        name: instinct.acceptance.remediation
        tasks_from: preview
        rolespec_validate: false

# A node is changed only when its turn comes, so a canary that fails leaves the others as they were.
- name: Change and reboot a canary, then the other nodes in batches
  hosts: >-
    {{ [hostvars.localhost.__acceptance_scope.hosts | default(acceptance_hosts | default('all')),
        '&acceptance_reboot_queue' if 'acceptance_reboot_queue' in groups else '!all'] | flatten }}
  gather_facts: false
  strategy: linear
  serial:
    - 1
    - >-
      {{ hostvars[groups.acceptance_reboot_queue[0]].__remediation_plan.reboot_batch
         if 'acceptance_reboot_queue' in groups else 1 }}
  any_errors_fatal: true
  vars: *connection
  tasks:
    - name: Roll
      ansible.builtin.import_role:
        name: instinct.acceptance.remediation
        tasks_from: roll
        rolespec_validate: false

- name: Change the nodes that are not rebooted
  hosts: >-
    {{ [hostvars.localhost.__acceptance_scope.hosts | default(acceptance_hosts | default('all')),
        '!acceptance_reboot_queue' if 'acceptance_reboot_queue' in groups else '&all'] | flatten }}
  gather_facts: false
  vars: *connection
  tasks:
    - name: Remedy
      ansible.builtin.import_role:
        name: instinct.acceptance.remediation
        rolespec_validate: false
