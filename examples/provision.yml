# A site's own provisioning, with our remediation and health roles between its tasks.
- name: Bring GPU nodes into service, two at a time
  hosts: all
  serial: 2
  gather_facts: false
  tasks:
    - name: Do the site's own set-up
      ansible.builtin.debug:
        msg: Installing users, mounts and monitoring

    - name: Apply AMD's settings
      ansible.builtin.include_role:
        name: instinct.acceptance.remediation

    - name: Check the GPUs
      ansible.builtin.include_role:
        name: instinct.acceptance.health
      vars:
        acceptance_gate: false  # This play decides for itself.

    - name: Hand a healthy node to the scheduler
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} goes into service"
      when: acceptance_result.passed

    - name: Open a ticket for any other
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} needs a ticket: {{ acceptance_result.checks_not_passed | join(', ') }}"
      when: not acceptance_result.passed and acceptance_result is not skipped
