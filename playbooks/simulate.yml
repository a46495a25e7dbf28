---
- name: Write simulated nodes and their inventory
  hosts: localhost
  connection: local
  gather_facts: false
  become: false
  vars:
    __simulate_dir: "{{ simulate_dir | default('') | string | expanduser }}"
    __simulate_request:
      # A task's working directory is the playbook's, but a relative path means the one that the user is in.
      dir: "{{ ['.' | realpath, __simulate_dir] | path_join if __simulate_dir else '' }}"
      nodes: "{{ simulate_nodes | default(4) }}"
      faults: "{{ simulate_faults | default({}) }}"
      model: "{{ simulate_model | default('mi355x') }}"
      os: "{{ simulate_os | default('ubuntu') }}"
      cpu: "{{ simulate_cpu | default('amd') }}"
      racks: "{{ simulate_racks | default(0) }}"
      seed: "{{ simulate_seed | default(0) }}"
      options: "{{ simulate_options | default({}) }}"
  tasks:
    - name: Write the fleet
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -B, -m, simulator, write]
        chdir: "{{ playbook_dir }}/../extensions"
        stdin: "{{ __simulate_request | to_json }}"
      vars:
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      register: __simulate_result
      changed_when: __simulate_result.rc == 0
      failed_when: false

    - name: Report the outcome
      ansible.builtin.assert:
        that: __simulate_result.rc == 0
        success_msg: "{{ __simulate_result.stdout }}"
        fail_msg: "{{ __simulate_result.stderr }}"
      when: not ansible_check_mode
