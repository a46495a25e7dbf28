remediation_state: present
