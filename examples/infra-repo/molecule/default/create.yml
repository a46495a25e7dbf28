- name: Simulate a freshly installed node
  ansible.builtin.import_playbook: instinct.acceptance.simulate
  vars:
    simulate_dir: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/fleet"
    simulate_nodes: 1
    simulate_faults: node01:fresh_install_arguments
