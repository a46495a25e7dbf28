- name: Open a run for this stage
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: open
    rolespec_validate: false
  vars:
    __acceptance_stage: prerequisites  # noqa: var-naming[no-role-prefix]

- name: Read the operating system, ROCm, memory, tools, BIOS settings and firmware
  instinct.acceptance.gpu_inventory:
    record: true
  become: "{{ not acceptance_sysroot | default(false) }}"

- name: Judge the nodes
  ansible.builtin.import_role:
    name: instinct.acceptance.acceptance
    tasks_from: close
    rolespec_validate: false
