- name: Run the stage health
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    rolespec_validate: false
  vars:
    __acceptance_stage: health  # noqa: var-naming[no-role-prefix]
