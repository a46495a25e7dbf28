- name: The prerequisites pass, with the advice made binding
  ansible.builtin.import_playbook: instinct.acceptance.accept
  vars:
    acceptance_stages: prerequisites
    acceptance_overrides:
      os.numa_balancing: {required: true}
      os.c2_state: {required: true}
      os.limits: {required: true}
      os.amdgpu_at_boot: {required: true}

- name: Each node booted the generated entry, once
  hosts: delivered
  gather_facts: false
  vars:
    booted: "{{ lookup('file', acceptance_sysroot ~ '/proc/cmdline') | split }}"
  tasks:
    - name: Look at the command line and the number of boots
      ansible.builtin.assert:
        that:
          - (lookup('file', acceptance_sysroot ~ '/sim/knobs/power.json') | from_json).boots == 2
          - booted is superset(['iommu=pt', 'crashkernel=512M', 'pci=noaer', 'modprobe.blacklist=nouveau'])
          - ('intel_iommu=on' in booted) == (node_cpu == 'intel')
          - ('console=ttyS0' in booted) == (node_os == 'ubuntu')
