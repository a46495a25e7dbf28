# The playbooks read the profile once and hand the plan to each role.
__remedy_bios_plan: "{{ __remedy_bios_given | default(__remedy_bios_own) }}"
