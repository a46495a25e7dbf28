- name: Check the settings and the sources
  instinct.acceptance.tool_plan:
    step: begin
    state: "{{ prepare_state }}"
  register: __prepare_settings

- name: Work on the node
  when: not __prepare_settings.excluded
  become: "{{ not __prepare_settings.sysroot | default(true) }}"
  module_defaults:
    instinct.acceptance.tool_install:
      sysroot: "{{ __prepare_settings.sysroot | default(omit, true) }}"
      tool_folders: "{{ __prepare_settings.tool_folders | default([]) }}"
  block:
    - name: See what the node has
      instinct.acceptance.tool_install:
        step: status
        question: "{{ __prepare_settings.question }}"
      register: __prepare_before

    - name: Install or remove
      ansible.builtin.include_tasks: "{{ prepare_state }}.yml"
