# A rollback leaves none out: a remedy may be why the GPUs are gone.
- name: Keep to the hosts that have a GPU
  when: remediation_state == 'present' and ansible_play_hosts | length > 1
  block:
    - name: Count the GPUs
      instinct.acceptance.count_gpus:
        sysroot: "{{ acceptance_sysroot | default(omit, true) }}"
      register: __remediation_count

    - name: Choose
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: find
        rolespec_validate: false
      vars:
        __acceptance_gpu_counts: >-  # noqa: var-naming[no-role-prefix]
          {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, ['__remediation_count', 'gpus']))) }}
