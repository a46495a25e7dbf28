- name: Make sure that there are nodes
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Find the nodes
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: find
        rolespec_validate: false
      vars:
        __acceptance_stage_tags: true
      tags: [always]

# The roles' arguments are not validated here: opening the run does that for all hosts at once.
- name: Accept the nodes
  hosts: "{{ hostvars.localhost.__acceptance_scope.hosts | default(acceptance_hosts | default('all')) }}"
  gather_facts: false
  strategy: linear
  vars:
    ansible_pipelining: "{{ acceptance_pipelining | default(true) }}"
    __acceptance_fleet: "{{ hostvars.localhost.__acceptance_scope.pattern | default(acceptance_hosts | default('all')) }}"
    # A task that serves several stages must not carry a skipped one's tag, or it would be skipped too.
    __acceptance_any_load: "{{ ['host', 'burn_in', 'performance', 'supplemental', 'fabric'] | difference(ansible_skip_tags) }}"
    __acceptance_any_stage: "{{ ['prerequisites', 'health'] | difference(ansible_skip_tags) + __acceptance_any_load }}"
  tasks:
    - name: Open the run
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: open
        rolespec_validate: false
      tags: "{{ __acceptance_any_stage }}"

    - name: Prerequisites and health
      ansible.builtin.import_role:
        name: instinct.acceptance.health
        tasks_from: read
        rolespec_validate: false
      tags: "{{ __acceptance_any_stage }}"

    - name: Host load
      ansible.builtin.import_role:
        name: instinct.acceptance.host
        tasks_from: plan
        rolespec_validate: false
      tags: [host]

    - name: Burn-in
      ansible.builtin.import_role:
        name: instinct.acceptance.burn_in
        tasks_from: plan
        rolespec_validate: false
      tags: [burn_in]

    - name: Performance
      ansible.builtin.import_role:
        name: instinct.acceptance.performance
        tasks_from: plan
        rolespec_validate: false
      tags: [performance]

    - name: Supplemental tests
      ansible.builtin.import_role:
        name: instinct.acceptance.supplemental
        tasks_from: plan
        rolespec_validate: false
      tags: [supplemental]

    - name: Run the plans
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: load
        rolespec_validate: false
      tags: "{{ __acceptance_any_load }}"

    - name: Fabric
      ansible.builtin.import_role:
        name: instinct.acceptance.fabric
        tasks_from: test
        rolespec_validate: false
      tags: [fabric]

    - name: Judge the nodes
      ansible.builtin.import_role:
        name: instinct.acceptance.acceptance
        tasks_from: close
        rolespec_validate: false
      tags: "{{ __acceptance_any_stage }}"
