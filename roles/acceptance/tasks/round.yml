- name: Look in on the tests
  instinct.acceptance.node_step:
    step: advance
  become: "{{ __acceptance_become }}"

- name: Show progress  # noqa: run-once[task]
  instinct.acceptance.fleet_step:
    step: wait
  run_once: true
  delegate_to: localhost
  register: __acceptance_wait
