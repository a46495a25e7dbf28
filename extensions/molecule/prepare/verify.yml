- name: The prerequisites pass
  ansible.builtin.import_playbook: instinct.acceptance.accept
  vars:
    acceptance_stages: prerequisites

- name: One node built for both
  hosts: node01
  gather_facts: false
  vars:
    roots: "{{ groups.all | map('extract', hostvars, 'acceptance_sysroot') }}"
  tasks:
    - name: Count the builds' logs and the programs
      ansible.builtin.assert:
        that:
          - roots | product(['/opt/instinct-acceptance/logs/rccl-tests.log']) | map('join') | select('exists') | list | length == 1
          - roots | product(['/opt/instinct-acceptance/rccl-tests/bin/all_reduce_perf']) | map('join') | select('exists') | list | length == 2
