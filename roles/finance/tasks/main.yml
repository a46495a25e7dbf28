- name: Run the finance benchmark
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    rolespec_validate: false
  vars:
    __acceptance_stage: supplemental  # noqa: var-naming[no-role-prefix]
    __acceptance_topic: finance  # noqa: var-naming[no-role-prefix]
