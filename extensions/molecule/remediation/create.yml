- name: Deliver badly configured nodes
  hosts: delivered
  gather_facts: false
  vars:
    request:
      dir: "{{ scenario_folder }}/{{ inventory_hostname }}"
      nodes: 1
      model: mi355x
      os: "{{ node_os }}"
      cpu: "{{ node_cpu }}"
      racks: 0
      seed: "{{ groups.delivered.index(inventory_hostname) }}"
      options: {}
      faults:
        node01:
          - fresh_install_arguments
          - wrong_environment
          - numa_balancing_on
          - c2_state_on
          - default_limits
          - driver_not_loaded_at_boot
  tasks:
    - name: Write the node
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -B, -m, simulator, write]
        chdir: "{{ playbook_dir }}/../.."
        stdin: "{{ request | to_json }}"
      changed_when: true

    - name: Keep a copy of its files
      ansible.builtin.command:
        argv: [cp, -R, -P, etc, boot, "{{ request.dir }}"]
        chdir: "{{ acceptance_sysroot }}"
      changed_when: true
