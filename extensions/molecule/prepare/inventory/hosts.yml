all:
  vars:
    ansible_connection: local
    ansible_pipelining: true
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    scenario_folder: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') or undef('run by molecule only') }}/fleet"
    acceptance_dir: "{{ scenario_folder }}/results"
    acceptance_sysroot: "{{ scenario_folder }}/nodes/{{ inventory_hostname }}"
    acceptance_tool_sources:
      agfhc: "{{ scenario_folder }}/sources/agfhc.tar.gz"
      rccl-tests: "{{ scenario_folder }}/sources/rccl-tests.tar.gz"
  hosts:
    node01:
    node02:
