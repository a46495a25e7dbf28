- name: Verify the outcome of two runs
  hosts: all
  gather_facts: false
  vars:
    node: "{{ (lookup('ansible.builtin.file', acceptance_dir ~ '/verdict.json') | from_json).nodes[inventory_hostname] }}"
    calls: "{{ lookup('ansible.builtin.file', acceptance_sysroot ~ '/sim/calls.log').splitlines() | map('from_json') }}"
    found:
      verdict: "{{ node.verdict }}"
      failed: "{{ node.checks | selectattr('status', '==', 'fail') | map(attribute='id') | unique | list }}"
      recipes: "{{ calls | selectattr(0, '==', 'agfhc') | select('contains', '-r') | map(attribute=2) | list }}"
    expected:
      node01: {verdict: accepted, failed: [], recipes: [all_lvl5, "hbm_lvl5:i=2", pcie_lvl3]}
      node02: {verdict: rejected, failed: [gpu.pcie_link], recipes: []}
  tasks:
    - name: The healthy node was burnt in once and the faulty one never
      ansible.builtin.assert:
        that: found == expected[inventory_hostname]
        fail_msg: "{{ found | to_json }}"
