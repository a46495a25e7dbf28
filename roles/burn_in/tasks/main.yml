- name: Run the stage burn_in
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    rolespec_validate: false
  vars:
    __acceptance_stage: burn_in  # noqa: var-naming[no-role-prefix]
