argument_specs:
  main:
    short_description: Stage the BIOS settings of acceptance_profile through acceptance_bmc
    options:
      remedy_bios_state:
        description: Stage the settings, or the values from before.
        type: str
        choices: [present, restored]
        default: present
      remedy_bios_extra_attributes:
        description: Values to stage besides the profile's, by the vendor's own attribute names.
        type: dict
        default: {}
