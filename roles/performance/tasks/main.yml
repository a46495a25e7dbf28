- name: Run the stage performance
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    rolespec_validate: false
  vars:
    __acceptance_stage: performance  # noqa: var-naming[no-role-prefix]
