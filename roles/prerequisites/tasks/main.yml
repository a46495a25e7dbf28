- name: Run the stage prerequisites
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    rolespec_validate: false
  vars:
    __acceptance_stage: prerequisites  # noqa: var-naming[no-role-prefix]
