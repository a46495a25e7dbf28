- name: Run the plans  # noqa: run-once[task]
  when: __acceptance_run.load
  run_once: "{{ not __acceptance_run.load }}"  # Even skipping costs a process for each host.
  vars:
    __acceptance_follow: node
  block:
    - name: Hand each node its plan, or attach to the one that it is running
      instinct.acceptance.test_plan:
        follow: node
      become: "{{ __acceptance_become }}"

    - name: Show progress  # noqa: run-once[task]
      instinct.acceptance.test_progress:
      run_once: true
      delegate_to: localhost
      register: __acceptance_wait

    - name: Wait for the plans to end
      ansible.builtin.include_tasks: wait.yml
      when: __acceptance_wait.rounds > 0
