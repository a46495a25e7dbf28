- name: Open a run for this stage
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: open
    rolespec_validate: false
  vars:
    __acceptance_stage: host  # noqa: var-naming[no-role-prefix]

- name: Read the nodes
  ansible.builtin.import_role:
    name: instinct.acceptance.health
    tasks_from: read
    rolespec_validate: false

- name: Plan the tests
  ansible.builtin.import_tasks: plan.yml

- name: Run the plans
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: load
    rolespec_validate: false

- name: Judge the nodes
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: close
    rolespec_validate: false
