argument_specs:
  main:
    short_description: Stage the kernel arguments of acceptance_profile
    options:
      remedy_kernel_state:
        description: Stage the arguments, or put back the boot files from before.
        type: str
        choices: [present, restored]
        default: present
      remedy_kernel_extra_arguments:
        description: Arguments to stage besides the profile's, such as pcie_aspm=off.
        type: list
        elements: str
        default: []
      remedy_kernel_absent_arguments:
        description: Arguments to remove. A bare key removes every token with that key.
        type: list
        elements: str
        default: []
