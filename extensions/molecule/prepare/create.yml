- name: Deliver two nodes with a fresh image
  ansible.builtin.import_playbook: instinct.acceptance.simulate
  vars:
    simulate_dir: "{{ scenario_folder }}"
    simulate_nodes: 2
    simulate_os: sles
    simulate_faults: node01:no_tools,node02:no_tools
