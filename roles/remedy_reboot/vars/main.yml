# The playbooks read the profile once and hand the plan to each role.
__remedy_reboot_plan: "{{ __remedy_reboot_given | default(__remedy_reboot_own) }}"
