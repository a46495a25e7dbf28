- name: Put AMD's arguments on the kernel command line
  instinct.acceptance.kernel_cmdline:
    arguments: [pci=realloc=off, pci=bfsort, iommu=pt, numa_balancing=disable, modprobe.blacklist=amdgpu]
    state: present
    sysroot: "{{ acceptance_sysroot | default(omit) }}"
