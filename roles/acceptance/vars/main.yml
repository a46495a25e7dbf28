__acceptance_become: "{{ not acceptance_sysroot | default(false) }}"
# A task that runs once has the variables of the play's first host, which may be an excluded one that lacks these.
__acceptance_slurm_host: >-
  {{ acceptance_slurm_host | default(hostvars[__acceptance_run.first_node].acceptance_slurm_host | default('localhost')) }}
__acceptance_slurm_become: >-
  {{ acceptance_slurm_become | default(hostvars[__acceptance_run.first_node].acceptance_slurm_become | default(true)) }}
