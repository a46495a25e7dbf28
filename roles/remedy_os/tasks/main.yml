- name: Read the profile
  instinct.acceptance.remedy_plan:
  when: __remedy_os_given is not defined
  register: __remedy_os_own

# A rollback covers every topic, since the profile may have changed meanwhile.
- name: Apply the OS settings
  instinct.acceptance.os_settings:
    topics: "{{ remedy_os_topics or (__remedy_os_plan.os.topics if remedy_os_state == 'present' else omit) }}"
    variables: "{{ __remedy_os_plan.os.variables }}"
    memlock: "{{ __remedy_os_plan.os.memlock | string }}"
    nofile: "{{ __remedy_os_plan.os.nofile }}"
    state: "{{ remedy_os_state }}"
    force: "{{ __remedy_os_plan.rollback_force }}"
    sysroot: "{{ __remedy_os_plan.sysroot | default(omit, true) }}"
  become: "{{ not __remedy_os_plan.sysroot }}"
  when: not __remedy_os_plan.excluded
  register: remedy_os_result
