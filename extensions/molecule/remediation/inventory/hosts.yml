all:
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    scenario_folder: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/fleet"
    acceptance_dir: "{{ scenario_folder }}/results"
    acceptance_reboot_batch: 3
  children:
    delivered:
      vars:
        acceptance_sysroot: "{{ scenario_folder }}/{{ inventory_hostname }}/nodes/node01"
      hosts:
        ubuntu-cloud: {node_os: ubuntu, node_cpu: amd}
        rhel9: {node_os: rhel, node_cpu: amd}
        sles: {node_os: sles, node_cpu: amd}
        intel: {node_os: ubuntu, node_cpu: intel}
