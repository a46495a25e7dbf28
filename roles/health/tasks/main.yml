- name: Open a run for this stage
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: open
    rolespec_validate: false
  vars:
    __acceptance_stage: health  # noqa: var-naming[no-role-prefix]

- name: Read the nodes
  ansible.builtin.import_tasks: read.yml

- name: Judge the nodes
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: close
    rolespec_validate: false
