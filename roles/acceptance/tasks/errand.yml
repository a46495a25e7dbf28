- name: Check the settings  # noqa: run-once[task]
  instinct.acceptance.fleet_step:
    step: begin_without_record
  run_once: true
  delegate_to: localhost

- name: Visit the node
  instinct.acceptance.node_step:
    step: "{{ __acceptance_errand }}"
  become: "{{ __acceptance_become }}"
  register: __acceptance_visit

- name: Show what the nodes are doing  # noqa: run-once[task]
  instinct.acceptance.fleet_step:
    step: show
  run_once: true
  delegate_to: localhost

- name: Fail the nodes that did not answer
  ansible.builtin.fail:
    msg: "{{ __acceptance_visit.problem }}"
  when: not __acceptance_visit.reached
