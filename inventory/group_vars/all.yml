ansible_user: ops  # Needs sudo. Pass --ask-become-pass if that takes a password.
acceptance_profile: mi355x

# Where rccl-tests is built, if not in /opt/rccl-tests/build:
# acceptance_tool_folders: [/home/ops/rccl-tests/build]

# With a BMC, the BIOS settings that only it can see are audited too. Keep the password in Ansible Vault.
# acceptance_bmc:
#   address: "{{ inventory_hostname_short }}-bmc.example.com"
#   username: acceptance
#   password: "{{ vault_bmc_password }}"
