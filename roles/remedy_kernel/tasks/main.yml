- name: Read the profile
  instinct.acceptance.remedy_plan:
  when: __remedy_kernel_given is not defined
  register: __remedy_kernel_own

- name: Remove unwanted kernel arguments
  instinct.acceptance.kernel_cmdline:
    arguments: "{{ remedy_kernel_absent_arguments }}"
    state: absent
    warn_no_driver: false  # The next task does.
    sysroot: "{{ __remedy_kernel_plan.sysroot | default(omit, true) }}"
  become: "{{ not __remedy_kernel_plan.sysroot }}"
  when: remedy_kernel_state == 'present' and remedy_kernel_absent_arguments | length > 0 and not __remedy_kernel_plan.excluded
  register: __remedy_kernel_removal

- name: Stage the kernel arguments
  instinct.acceptance.kernel_cmdline:
    arguments: "{{ __remedy_kernel_plan.kernel.arguments + remedy_kernel_extra_arguments }}"
    intel_arguments: "{{ __remedy_kernel_plan.kernel.intel_arguments }}"
    amd_arguments: "{{ __remedy_kernel_plan.kernel.amd_arguments }}"
    state: "{{ remedy_kernel_state }}"
    force: "{{ __remedy_kernel_plan.rollback_force }}"
    warn_no_driver: "{{ not (remedy_kernel_state == 'present' and __remedy_kernel_given.loads_driver | default(false)) }}"
    sysroot: "{{ __remedy_kernel_plan.sysroot | default(omit, true) }}"
  become: "{{ not __remedy_kernel_plan.sysroot }}"
  when: not __remedy_kernel_plan.excluded
  register: remedy_kernel_result
