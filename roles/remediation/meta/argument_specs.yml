argument_specs:
  main:
    short_description: Apply the remedies in acceptance_remedies, without a reboot
    options:
      remediation_state:
        description: Apply the remedies, or put back what was there before.
        type: str
        choices: [present, restored]
        default: present
