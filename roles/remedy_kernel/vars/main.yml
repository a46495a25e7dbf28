# The playbooks read the profile once and hand the plan to each role.
__remedy_kernel_plan: "{{ __remedy_kernel_given | default(__remedy_kernel_own) }}"
