- name: Deliver a healthy node that has just booted, and one with a slow link
  ansible.builtin.import_playbook: instinct.acceptance.simulate
  vars:
    simulate_dir: "{{ scenario_folder }}"
    simulate_nodes: 2
    simulate_faults:
      node01: [driver_unloaded]
      node02: [pcie_slow_bridge]
