# One reading serves every stage. No load starts on a node that it does not show to be healthy.
- name: Read the node, with its GPUs, links, counters and kernel log
  instinct.acceptance.gpu_inventory:
    record: true
  become: "{{ acceptance_sysroot | default('', true) | length == 0 }}"
