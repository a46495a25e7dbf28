- name: Check the settings and open a run  # noqa: run-once[task]
  instinct.acceptance.fleet_step:
    step: begin
    stage: "{{ __acceptance_stage | default(omit) }}"
    topic: "{{ __acceptance_topic | default(omit) }}"
    hosts: "{{ __acceptance_fleet | default(omit) }}"
  run_once: true
  delegate_to: localhost
  register: __acceptance_run

- name: Take the nodes from Slurm  # noqa: run-once[task]
  instinct.acceptance.slurm_step:
    step: take
  run_once: true
  delegate_to: "{{ acceptance_slurm_host | default('localhost') }}"
  become: "{{ acceptance_slurm_become | default(true) }}"
  when: __acceptance_run.slurm

- name: Read the node
  instinct.acceptance.node_step:
    step: inspect
  become: "{{ __acceptance_become }}"

- name: Run the load tests  # noqa: run-once[task]
  ansible.builtin.include_tasks: load.yml
  when: __acceptance_run.load
  run_once: "{{ not __acceptance_run.load }}"  # Even skipping costs a process for each host.

- name: Seal the run and write the reports  # noqa: run-once[task]
  instinct.acceptance.fleet_step:
    step: finish
  run_once: true
  delegate_to: localhost
  register: __acceptance_end

- name: Hand the accepted nodes to Slurm  # noqa: run-once[task]
  instinct.acceptance.slurm_step:
    step: hand_back
  run_once: true
  delegate_to: "{{ acceptance_slurm_host | default('localhost') }}"
  become: "{{ acceptance_slurm_become | default(true) }}"
  when: __acceptance_run.slurm

- name: Publish the summary  # noqa: run-once[task]
  ansible.builtin.set_stats:
    data:
      acceptance: "{{ __acceptance_end.summary }}"
    aggregate: false
  run_once: true
  delegate_to: localhost

- name: Pass or fail the node
  instinct.acceptance.node_step:
    step: gate
  register: acceptance_result
