all:
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    scenario_folder: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') or undef('run by molecule only') }}/fleet"
    acceptance_sysroot: "{{ scenario_folder }}/nodes/{{ inventory_hostname }}"
    acceptance_dir: "{{ scenario_folder }}/results"
    acceptance_gate: false
  hosts:
    node01:
    node02:
