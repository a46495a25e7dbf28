# The modules without the roles. The inventory's groups `training` and `inference` are held to different thresholds,
# which are in group_vars beside this file.
- name: Hold each group to its own thresholds
  hosts: training:inference
  gather_facts: false
  become: true
  module_defaults:
    group/instinct.acceptance.node:
      sysroot: "{{ acceptance_sysroot | default(omit) }}"  # Only simulated nodes have one.
  tasks:
    - name: Read the GPUs
      instinct.acceptance.gpu_inventory:
      register: inventory

    - name: Look at the kernel arguments, and change nothing
      instinct.acceptance.kernel_cmdline:
        arguments: [iommu=pt, pci=realloc=off]
      check_mode: true
      register: cmdline

    - name: Require a healthy node before any load
      ansible.builtin.assert:
        that:
          - problems == []
          - not cmdline.reboot_required
        fail_msg: "{{ problems | map(attribute='observed') | list }}"
      vars:
        problems: >-
          {{ inventory | instinct.acceptance.findings('mi355x', limits) | rejectattr('status', 'in', ['pass', 'warn'])
             | list }}

    - name: Test the PCIe links, which fails on any hardware fault
      instinct.acceptance.agfhc_recipe:
        recipe: pcie_lvl3
      register: burn_in

    - name: Measure the all-reduce
      instinct.acceptance.rccl_perf:
      register: all_reduce

    - name: Require the group's bandwidth, and the profile's own limits
      ansible.builtin.assert:
        that:
          - all_reduce.busbw_gbps >= least_busbw_gbps
          - statuses is subset(['pass', 'warn'])
        fail_msg: "{{ all_reduce.busbw_gbps }} GB/s, where {{ least_busbw_gbps }} is wanted; {{ statuses }}"
      vars:
        statuses: >-
          {{ [burn_in, all_reduce] | map('instinct.acceptance.findings', 'mi355x', limits) | flatten
             | map(attribute='status') | list }}
