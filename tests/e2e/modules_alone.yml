- name: Use the modules without the roles
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the GPUs by the conventional name  # noqa: fqcn[canonical]
      instinct.acceptance.gpu_info:
        subsets: [static]
        sysroot: "{{ acceptance_sysroot }}"
      check_mode: true
      register: inventory

    - name: Start nothing in check mode
      instinct.acceptance.agfhc_recipe:
        recipe: all_lvl5
        sysroot: "{{ acceptance_sysroot }}"
      check_mode: true

    - name: Run a timed test, spelt as the guide spells it
      instinct.acceptance.agfhc_recipe:
        test: miniHPL
        duration: 3h
        sysroot: "{{ acceptance_sysroot }}"
      register: burn_in

    - name: Run a collective
      instinct.acceptance.rccl_perf:
        collective: all_gather
        sysroot: "{{ acceptance_sysroot }}"
      register: gather

    - name: Compare with the simulated node
      ansible.builtin.assert:
        that:
          - inventory is not changed
          - inventory.gpus['0000:05:00.0'].oam_id == 6
          - burn_in.tests[0].state == 'passed'
          - gather.outcome == 'passed'
