argument_specs:
  main:
    short_description: Apply the OS settings of acceptance_profile
    options:
      remedy_os_state:
        description: Apply the settings, or put back the files and values from before.
        type: str
        choices: [present, restored]
        default: present
      remedy_os_topics:
        description: The topics to change. When empty, those whose checks the profile enables.
        type: list
        elements: str
        choices: [numa_balancing, c2_state, environment, limits, acs, multi_rail, amdgpu]
        default: []
