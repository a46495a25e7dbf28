- name: Cancel the running tests
  hosts: "{{ acceptance_hosts | default('all') }}"
  gather_facts: false
  vars:
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
    __acceptance_cancel: true
  tasks:
    - name: Cancel the nodes' jobs
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: status
