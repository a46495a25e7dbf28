- name: Test the fabric, once the nodes' own tests are over  # noqa: run-once[task]
  when: __fabric_due
  run_once: "{{ not __fabric_due }}"
  block:
    - name: Read the NICs
      instinct.acceptance.nic_inventory:
        record: true
      become: "{{ not acceptance_sysroot | default(false) }}"

    - name: Choose the head node  # noqa: run-once[task]
      instinct.acceptance.test_progress:
      run_once: true
      delegate_to: localhost
      register: __acceptance_wait  # noqa: var-naming[no-role-prefix]

    - name: Run perftest and RCCL between the nodes, as one job on the head node
      ansible.builtin.include_role:
        name: instinct.acceptance.acceptance
        tasks_from: wait
        rolespec_validate: false
      vars:
        __acceptance_follow: fabric  # noqa: var-naming[no-role-prefix]
      when: __acceptance_wait.rounds > 0
