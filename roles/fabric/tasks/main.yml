- name: Open a run for this stage
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: open
    rolespec_validate: false
  vars:
    __acceptance_stage: fabric  # noqa: var-naming[no-role-prefix]

- name: Read the nodes
  ansible.builtin.import_role:
    name: instinct.acceptance.health
    tasks_from: read
    rolespec_validate: false

- name: Collect any plan that a node is still running
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: load
    rolespec_validate: false

- name: Test the fabric
  ansible.builtin.import_tasks: test.yml

- name: Judge the nodes
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: close
    rolespec_validate: false
