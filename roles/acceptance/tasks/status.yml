- name: Check the settings  # noqa: run-once[task]
  instinct.acceptance.open_run:
    record: false
  run_once: true
  delegate_to: localhost

- name: Read the node's jobs, or cancel them
  instinct.acceptance.test_plan:
    progress: true
    cancel: "{{ __acceptance_cancel | default(false) }}"
  become: "{{ __acceptance_become }}"
  register: __acceptance_status

- name: Show what the nodes are doing  # noqa: run-once[task]
  instinct.acceptance.test_progress:
  run_once: true
  delegate_to: localhost

- name: Fail the nodes that did not answer
  ansible.builtin.fail:
    msg: "{{ __acceptance_status.problem }}"
  when: __acceptance_status is not skipped and not __acceptance_status.reached
