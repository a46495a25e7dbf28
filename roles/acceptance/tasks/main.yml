# playbooks/accept.yml has the same sequence, with a tag for each stage.
- name: Open the run
  ansible.builtin.import_tasks: open.yml

- name: Prerequisites and health
  ansible.builtin.import_role:
    name: instinct.acceptance.health
    tasks_from: read
    rolespec_validate: false

- name: Host load
  ansible.builtin.import_role:
    name: instinct.acceptance.host
    tasks_from: plan
    rolespec_validate: false

- name: Burn-in
  ansible.builtin.import_role:
    name: instinct.acceptance.burn_in
    tasks_from: plan
    rolespec_validate: false

- name: Performance
  ansible.builtin.import_role:
    name: instinct.acceptance.performance
    tasks_from: plan
    rolespec_validate: false

- name: Supplemental tests
  ansible.builtin.import_role:
    name: instinct.acceptance.supplemental
    tasks_from: plan
    rolespec_validate: false

- name: Run the plans
  ansible.builtin.import_tasks: load.yml

- name: Fabric
  ansible.builtin.import_role:
    name: instinct.acceptance.fabric
    tasks_from: test
    rolespec_validate: false

- name: Judge the nodes
  ansible.builtin.import_tasks: close.yml
