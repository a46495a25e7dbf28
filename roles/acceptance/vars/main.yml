__acceptance_become: "{{ acceptance_sysroot | default('', true) | length == 0 }}"
