- name: Check the settings and open a run  # noqa: run-once[task]
  instinct.acceptance.open_run:
    stage: "{{ __acceptance_stage | default(omit) }}"
    topic: "{{ __acceptance_topic | default(omit) }}"
    hosts: "{{ __acceptance_fleet | default(omit) }}"
  run_once: true
  delegate_to: localhost
  register: __acceptance_run

- name: Take the nodes from Slurm  # noqa: run-once[task]
  instinct.acceptance.slurm_drain:
    handover: take
  run_once: true
  delegate_to: "{{ __acceptance_slurm_host }}"
  become: "{{ __acceptance_slurm_become }}"
  when: __acceptance_run.slurm
