- name: Run the stage fabric
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    rolespec_validate: false
  vars:
    __acceptance_stage: fabric  # noqa: var-naming[no-role-prefix]
