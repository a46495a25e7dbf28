- name: Make sure that there are nodes
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Look for hosts  # noqa: run-once[task]
      instinct.acceptance.require_hosts:
        hosts: "{{ acceptance_hosts | default('all') }}"
      run_once: true
      delegate_to: localhost

- name: Find what each node needs
  hosts: "{{ acceptance_hosts | default('all') }}"
  gather_facts: false
  vars: &connection
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
  tasks:
    - name: Preview
      ansible.builtin.import_role:
        name: instinct.acceptance.remediation
        tasks_from: preview
        rolespec_validate: false

# A node is changed only when its turn comes, so a canary that fails leaves the others as they were.
- name: Change and reboot a canary, then the other nodes in batches
  hosts:
    - "{{ acceptance_hosts | default('all') }}"
    - "{{ '&acceptance_reboot_queue' if 'acceptance_reboot_queue' in groups else '!all' }}"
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
  hosts:
    - "{{ acceptance_hosts | default('all') }}"
    - "{{ '!acceptance_reboot_queue' if 'acceptance_reboot_queue' in groups else '&all' }}"
  gather_facts: false
  vars: *connection
  tasks:
    - name: Remedy
      ansible.builtin.import_role:
        name: instinct.acceptance.remediation
        rolespec_validate: false
