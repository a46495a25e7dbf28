# The playbooks read the profile once and hand the plan to each role.
__remedy_os_plan: "{{ __remedy_os_given | default(__remedy_os_own) }}"
