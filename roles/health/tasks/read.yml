# One reading serves every stage. No load starts on a node that it does not show to be healthy.
- name: Read the host, the GPUs, their links and counters, and the kernel log
  instinct.acceptance.gpu_inventory:
    record: true
  become: "{{ acceptance_sysroot | default('', true) | length == 0 }}"
