__fabric_due: "{{ 'fabric' in __acceptance_run.stages and not __acceptance_wait.left_running | default(false) }}"
