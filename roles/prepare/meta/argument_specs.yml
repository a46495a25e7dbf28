argument_specs:
  main:
    short_description: Install the test tools that acceptance_profile and acceptance_stages need
    description: Takes the variables of the role instinct.acceptance.acceptance, and acceptance_tool_sources.
    options:
      prepare_state:
        description: Install the tools, or remove those that this role installed.
        type: str
        choices: [present, absent]
        default: present
