- name: The nodes have no tools
  hosts: all
  gather_facts: false
  tasks:
    - name: Look for them
      ansible.builtin.assert:
        that: (acceptance_sysroot ~ item) is not exists
        quiet: true
      loop: [/opt/instinct-acceptance, /opt/amd/agfhc, /opt/rocm/bin/rvs]
