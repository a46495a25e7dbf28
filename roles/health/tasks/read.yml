# One reading serves every stage. No load starts on a node that it does not show to be healthy.
- name: Read the node, with its GPUs, links, counters and kernel log
  instinct.acceptance.gpu_inventory:
    record: true
  become: "{{ not acceptance_sysroot | default(false) }}"
