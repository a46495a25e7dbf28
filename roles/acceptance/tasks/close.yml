- name: Seal the run and write the reports  # noqa: run-once[task]
  instinct.acceptance.close_run:
  run_once: true
  delegate_to: localhost
  register: __acceptance_end

- name: Leave each node a copy of its findings  # noqa: run-once[task]
  instinct.acceptance.evidence_copy:
    due: true
  become: "{{ __acceptance_become }}"
  when: __acceptance_end.copies_due | default(false)
  run_once: "{{ not __acceptance_end.copies_due | default(false) }}"  # Even skipping costs a process for each host.

- name: Hand the accepted nodes to Slurm  # noqa: run-once[task]
  instinct.acceptance.slurm_drain:
    handover: hand_back
  run_once: true
  delegate_to: "{{ __acceptance_slurm_host }}"
  become: "{{ __acceptance_slurm_become }}"
  when: __acceptance_run.slurm

- name: Publish the summary  # noqa: run-once[task]
  ansible.builtin.set_stats:
    data:
      acceptance: "{{ __acceptance_end.summary }}"
    aggregate: false
  run_once: true
  delegate_to: localhost
  when: __acceptance_end is not skipped

- name: Pass or fail the node  # noqa: run-once[task]
  instinct.acceptance.node_verdict:
  run_once: "{{ __acceptance_end.all_passed_alike | default(false) }}"
  register: acceptance_result
